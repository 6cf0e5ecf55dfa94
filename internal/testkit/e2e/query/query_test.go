// Package query_test drives `leaktrace query` as a user does.
package query_test

import (
	"archive/zip"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

// leaktrace is built without cgo, as releases are, so it runs the duckdb program.
var leaktrace string

func TestMain(m *testing.M) { testenv.SlowMain(m, &leaktrace) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// succeed runs a program in the current folder and returns its output.
func succeed(t testing.TB, program string, args ...string) string {
	t.Helper()
	result := testenv.Run(t, exec.Command(program, args...))
	if result.Status != 0 {
		t.Fatalf("%s %q: status %d\n%s", program, args, result.Status, result.Stderr)
	}
	return result.Stdout
}

const hostile = "=cmd|'/c calc'!A1\x1b[2J\"<b>"

// leakyETL leaks 60 events with a hostile name.
func leakyETL(t *testing.T) string {
	return etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		for range 60 {
			app.Main.Open("Event", app.Stack(0x1010)).Named(hostile)
			s.Sleep(time.Second)
		}
	})
}

const (
	namesSQL = "SELECT name, count(*) AS n FROM handles WHERE type = 'Event' GROUP BY name"
	namesCSV = "name,n\n\"'=cmd|'/c calc'!A1\\x1b[2J\"\"<b>\",60\n"
)

func TestEveryKindOfPathGivesTheSameRows(t *testing.T) {
	testenv.Tool(t, "duckdb")
	etl, temp := leakyETL(t), filepath.Join(t.TempDir(), "Zoë's [temp]")
	t.Chdir(t.TempDir())
	check(t, os.Mkdir(temp, 0o700))
	t.Setenv("TMPDIR", temp)
	t.Setenv("TMP", temp)
	folder := filepath.Join("my [fleet]", "José's run (1)")
	succeed(t, leaktrace, "import", etl, "-o", folder)
	file, err := os.Create("RUN.ZIP")
	check(t, err)
	archive := zip.NewWriter(file)
	check(t, errors.Join(archive.AddFS(os.DirFS(folder)), archive.Close(), file.Close()))

	for _, paths := range [][]string{{etl}, {folder}, {"my [fleet]"}, {"RUN.ZIP"}, {folder, "RUN.ZIP", "my [fleet]"}} {
		if got := succeed(t, leaktrace, append([]string{"query", "--sql", namesSQL, "--format", "csv"}, paths...)...); got != namesCSV {
			t.Errorf("%q gives %q", paths, got)
		}
	}
	if runtime.GOOS != "windows" {
		succeed(t, "sh", "-c", `"$0" query RUN.ZIP --sql "FROM range(1000000)" --format csv | head -1`, leaktrace)
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("temporary files are left: %v", left)
	}
}

func TestTheDuckDBProgramIsNeededOnlyWithoutCgo(t *testing.T) {
	query := func(program string) testenv.Result {
		cmd := exec.Command(program, "query", leakyETL(t), "--sql", namesSQL, "--format", "csv")
		cmd.Env = append(os.Environ(), "PATH="+t.TempDir())
		return testenv.Run(t, cmd)
	}
	if got := query(leaktrace); got.Status != 1 || !strings.Contains(got.Stderr, "winget install") {
		t.Errorf("without cgo: %+v", got)
	}
	if runtime.GOOS == "windows" {
		return
	}
	testenv.Tool(t, "c++")
	embedding, err := testenv.Build(t.TempDir(), "CGO_ENABLED=1")
	check(t, err)
	if got := query(embedding); got.Stdout != namesCSV {
		t.Errorf("with cgo: %+v", got)
	}
}

func TestViewsWithoutAPathReadTheFolderTraces(t *testing.T) {
	duckdb, etl := testenv.Tool(t, "duckdb"), leakyETL(t)
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("views.sql", []byte(succeed(t, leaktrace, "query", "--print-views", "duckdb")), 0o600))
	succeed(t, leaktrace, "import", etl, "-o", "traces/a")
	succeed(t, leaktrace, "import", etl, "-o", "traces/b")
	if got := succeed(t, duckdb, "-init", "views.sql", "-csv", "-noheader", "-c", "SELECT traces, outstanding FROM leaking_sites"); strings.TrimSpace(got) != "2,120" {
		t.Errorf("got %q", got)
	}
	if got := succeed(t, leaktrace, "query", "s3a://bucket/leaks/", "--print-views", "spark"); !strings.Contains(got, "'s3a://bucket/leaks/*/gcs/part-[0-9][0-9][0-9][0-9][0-9][0-9].parquet'") {
		t.Errorf("the views of a URL are:\n%s", got)
	}
}

func TestListedQueriesRunAndAreDocumented(t *testing.T) {
	testenv.Tool(t, "duckdb")
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "sql.md"))
	check(t, err)
	etl := leakyETL(t)
	for _, line := range strings.Split(strings.TrimSpace(succeed(t, leaktrace, "query", "--list")), "\n") {
		name, question, _ := strings.Cut(line, " ")
		succeed(t, leaktrace, "query", etl, "--name", name)
		if row := fmt.Sprintf("| `%s` | %s", name, strings.TrimSpace(question)); !strings.Contains(string(page), row) {
			t.Errorf("docs/sql.md lacks %q", row)
		}
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	testenv.Tool(t, "duckdb")
	etl := leakyETL(t)
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("empty", 0o700))
	succeed(t, leaktrace, "import", etl, "-o", "damaged")
	check(t, os.Truncate("damaged/gcs/part-000001.parquet", 10))
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{etl}, 2, "sql name list print-views"},
		{[]string{"--sql", "SELECT 1"}, 2, "name a trace"},
		{[]string{etl, "--name", "nope"}, 2, "top-sites"},
		{[]string{"file:///traces", "--name", "top-sites"}, 2, "leaktrace download"},
		{[]string{"file:///traces?sig=secret", "--print-views", "spark"}, 2, "no ? part"},
		{[]string{etl, "--print-views", "spark"}, 1, "import or unzip"},
		{[]string{"missing", "--name", "top-sites"}, 1, "missing does not exist"},
		{[]string{"empty", "--name", "top-sites"}, 1, "holds no trace"},
		{[]string{"damaged", "--name", "sawtooth"}, 1, "part-000001.parquet"},
		{[]string{etl, "--sql", "SELECT name::INTEGER FROM handles WHERE type = 'Event'"}, 1, `A1\x1b[2J`},
	} {
		got := testenv.Run(t, exec.Command(leaktrace, append([]string{"query"}, c.args...)...))
		if got.Status != c.status || got.Stdout != "" || !strings.Contains(got.Stderr, c.want) {
			t.Errorf("%q gives %+v, want status %d and %q", c.args, got, c.status, c.want)
		}
	}
}

func TestARecordingIsQueriedWhileItRunsAndAfterItsRecorderIsKilled(t *testing.T) {
	duckdb, example := testenv.Tool(t, "duckdb"), dotnettest.Example(t, "dotnet10", "gchandle")
	t.Chdir(t.TempDir())
	command := example.Command("600")
	target := exec.CommandContext(t.Context(), command[0], command[1:]...)
	stdout, err := target.StdoutPipe()
	check(t, errors.Join(err, target.Start()))
	t.Cleanup(func() { _ = target.Wait() })
	// Its first output shows that the runtime is up.
	_, err = stdout.Read(make([]byte, 1))
	check(t, err)
	recorder := exec.CommandContext(t.Context(), leaktrace, "record", "--via", "eventpipe", "-o", "run", "--pid", fmt.Sprint(target.Process.Pid))
	check(t, recorder.Start())

	const enough = " WHERE resource = 'gchandle' AND type = 'strong' HAVING count(*) >= 30"
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		got := testenv.Run(t, exec.Command(leaktrace, "query", "run", "--sql", "SELECT 'seen' FROM handles"+enough))
		if strings.Contains(got.Stdout, "\nseen") {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("the running recording gives %+v", got)
		}
	}
	check(t, recorder.Process.Kill())
	_ = recorder.Wait()

	succeed(t, leaktrace, "report", "run")
	check(t, os.WriteFile("none.sql", nil, 0o600))
	got := succeed(t, duckdb, "-init", "none.sql", "-csv", "-noheader", "-c",
		"SELECT (SELECT complete FROM 'run/manifest.json'), (SELECT count(*) > 0 FROM 'run/findings/*.parquet') FROM 'run/handle_events/*.parquet'"+enough)
	if strings.TrimSpace(got) != "false,true" {
		t.Errorf("DuckDB alone reads %q from the recovered trace", got)
	}
}
