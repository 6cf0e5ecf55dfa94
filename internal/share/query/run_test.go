package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/share/views"

	"github.com/google/go-cmp/cmp"
)

const (
	hostileText = `=1+1'); DROP TABLE handles; --"<b>\x1b[2J\x9b\u202e\x0a.shell é`
	hostileCSV  = `"'=1+1'); DROP TABLE handles; --""<b>\x1b[2J\x9b\u202e\x0a.shell é"`
)

func oneTrace(t *testing.T) []string { return []string{writeScripted(t, t.TempDir(), "a", hostile, 1)} }

func TestFormats(t *testing.T) {
	folders := oneTrace(t)
	const sql = `SELECT * FROM (VALUES ('日本', -5, 1.50, [1, 2], true, -1 / 0), ('-a', 1234, NULL, NULL, false, 0.5)) v("=name", n, d, l, b, f)`
	want := map[string]string{
		"table": "=name     n     d  l      b         f\n" +
			"-----  ----  ----  -----  -----  ----\n" +
			"日本     -5  1.50  [1,2]  true   -inf\n" +
			"-a     1234  NULL  NULL   false   0.5\n",
		"csv": "'=name,n,d,l,b,f\n日本,-5,1.50,\"[1,2]\",true,'-inf\n'-a,1234,,,false,0.5\n",
		"json": "[\n" + `{"=name": "日本", "n": -5, "d": 1.50, "l": [1,2], "b": true, "f": "-inf"},` + "\n" +
			`{"=name": "-a", "n": 1234, "d": null, "l": null, "b": false, "f": 0.5}` + "\n]\n",
	}
	empty := map[string]string{"table": "a\n-\n", "csv": "a\n", "json": "[\n]\n"}
	eachEngine(t, func(t *testing.T, e Engine) {
		for format := range Formats {
			if diff := cmp.Diff(want[format], output(t, e, folders, format, sql)); diff != "" {
				t.Errorf("%s (-want +got):\n%s", format, diff)
			}
			if got := output(t, e, folders, format, "SELECT 1 AS a WHERE false"); got != empty[format] {
				t.Errorf("%s of no rows is %q", format, got)
			}
		}
	})
}

func TestHostileTextStaysText(t *testing.T) {
	folders := oneTrace(t)
	const from = " FROM handles WHERE handle_id = 1"
	eachEngine(t, func(t *testing.T, e Engine) {
		expect(t, e, folders, "SELECT name, host, ' @a', '＝b'"+from, hostileCSV+","+hostileCSV+",' @a,'＝b")
		if got := output(t, e, folders, "table", "SELECT name"+from); !strings.HasSuffix(got, "-\n"+hostileText+"\n") {
			t.Errorf("the table is %q", got)
		}
		for format := range Formats {
			// PIVOT makes a column's name of a value.
			got := output(t, e, folders, format, "PIVOT (SELECT name, [name] AS list"+from+") ON name USING first(name)")
			if strings.ContainsAny(got, "\x1b\u009b\u202e") || strings.Contains(got, "\n.shell") {
				t.Errorf("%s lets text act: %q", format, got)
			}
		}
		var rows []struct {
			Name string
			List []string
		}
		check(t, json.Unmarshal([]byte(output(t, e, folders, "json", "SELECT name, [name] AS list"+from)), &rows))
		if rows[0].Name != hostile || rows[0].List[0] != hostile {
			t.Errorf("JSON changed the text: %q", rows)
		}
	})
}

func TestStatements(t *testing.T) {
	folders := oneTrace(t)
	eachEngine(t, func(t *testing.T, e Engine) {
		expect(t, e, folders, "CREATE TABLE t AS SELECT ';\n.quit' AS a; -- first\r\nSELECT length(a), 1 AS b, 2 AS b FROM t; -- done", "7,1,2")
		if got := output(t, e, folders, "csv", "SHOW TABLES"); !strings.Contains(got, "\nhandles\n") {
			t.Errorf("SHOW TABLES gives %q", got)
		}
		copied := filepath.Join(t.TempDir(), "out.csv")
		printed := output(t, e, folders, "csv", "COPY (SELECT count(*) AS n FROM handles) TO "+views.DuckDBText(copied))
		if data, _ := os.ReadFile(copied); printed != "" || string(data) != "n\n4\n" {
			t.Errorf("COPY printed %q and wrote %q", printed, data)
		}
	})
}

func TestLongResultsKeepTheirOrder(t *testing.T) {
	const rows = 300_000
	var want strings.Builder
	want.WriteString("i\n")
	for i := rows - 1; i >= 0; i-- {
		fmt.Fprintln(&want, i)
	}
	folders := oneTrace(t)
	eachEngine(t, func(t *testing.T, e Engine) {
		if output(t, e, folders, "csv", fmt.Sprintf("FROM range(%d) r(i) ORDER BY i DESC", rows)) != want.String() {
			t.Error("rows are missing or out of order")
		}
	})
}

func TestErrors(t *testing.T) {
	folders := oneTrace(t)
	eachEngine(t, func(t *testing.T, e Engine) {
		for sql, want := range map[string]string{
			"SELECT nope FROM handles": `"nope" not found`,
			"SELEC 1":                  "syntax error",
			"SELECT 'open":             "never closed",
			".print hello":             "syntax error",
			" ; -- nothing":            "empty",
			"explain SELECT 1":         "--print-views",
		} {
			err := Query{sql, fleetOf(t, folders), e, writeCSV}.Run(t.Context(), io.Discard)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s gives %v, want %q", sql, err, want)
			}
		}
	})
}

func TestNothingIsFetchedOrRunUnasked(t *testing.T) {
	folders := oneTrace(t)
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	for _, path := range []string{filepath.Join(home, ".duckdbrc"), filepath.Join(folders[0], ".duckdbrc"), filepath.Join(folders[0], "views.sql")} {
		check(t, os.WriteFile(path, []byte("CREATE TABLE planted AS SELECT 1;\n"), 0o600))
	}
	t.Chdir(folders[0])
	eachEngine(t, func(t *testing.T, e Engine) {
		expect(t, e, folders, "SELECT count(*) FROM duckdb_tables() WHERE table_name = 'planted'", "0")
		expect(t, e, folders, "SELECT current_setting('autoinstall_known_extensions'), current_setting('autoload_known_extensions')", "false,false")
	})
}

func TestCancellingStopsAQueryAndLeavesNoFiles(t *testing.T) {
	folders := oneTrace(t)
	eachEngine(t, func(t *testing.T, e Engine) {
		started, temp := filepath.Join(t.TempDir(), "started.csv"), t.TempDir()
		t.Setenv("TMPDIR", temp)
		t.Setenv("TMP", temp)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			defer cancel()
			for !holds(started) && ctx.Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
		}()
		sql := "COPY (SELECT 1) TO " + views.DuckDBText(started) + "; SELECT max(hash(i)) FROM range(1000000000000000) r(i)"
		if err := (Query{sql, fleetOf(t, folders), e, writeCSV}).Run(ctx, io.Discard); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		if left, _ := os.ReadDir(temp); len(left) > 0 {
			t.Errorf("left %v", left)
		}
	})
}

func TestMissingProgramSaysHowToInstallIt(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := Program(); err == nil || !strings.Contains(err.Error(), "winget install") {
		t.Errorf("got %v", err)
	}
}
