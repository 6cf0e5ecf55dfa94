package query

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/share/views"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/trace"
)

type jsonRows []map[string]any

func decode(t *testing.T, data []byte, into any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	check(t, decoder.Decode(into))
}

// lines spells each row with its keys sorted.
func (rows jsonRows) lines() []string {
	var lines []string
	for _, row := range rows {
		line, _ := json.Marshal(row)
		lines = append(lines, string(line))
	}
	return lines
}

// askSpark returns the rows of each query, and then those of spark/rank_sites.py.
func askSpark(t *testing.T, folders, queries []string) []jsonRows {
	t.Helper()
	submit, dir := testenv.Tool(t, "spark-submit"), t.TempDir()
	asked, err := json.Marshal(queries)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "queries.json"), asked, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "views.sql"), []byte(views.Spark.Views(folders).String()), 0o600))
	cmd := exec.CommandContext(t.Context(), submit, "--master", "local[2]", "--conf", "spark.ui.enabled=false",
		// The data is tiny, so compiling would cost more than it saves.
		"--conf", "spark.sql.shuffle.partitions=1", "--conf", "spark.sql.codegen.wholeStage=false",
		"--driver-java-options", "-XX:TieredStopAtLevel=1",
		filepath.Join(testenv.Root(), "internal", "share", "query", "testdata", "answer.py"), "views.sql", "queries.json", "answers.json")
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_HOSTNAME=localhost", "TZ=UTC", "LC_ALL=C.UTF-8",
		"PYTHONPATH="+filepath.Join(testenv.Root(), "spark"), "PYTHONDONTWRITEBYTECODE=1")
	if result := testenv.Run(t, cmd); result.Status != 0 {
		t.Fatalf("Spark failed:\n%s\n%s", result.Stdout, result.Stderr[max(0, len(result.Stderr)-4000):])
	}
	data, err := os.ReadFile(filepath.Join(dir, "answers.json"))
	check(t, err)
	var answers []jsonRows
	decode(t, data, &answers)
	return answers
}

func TestSparkGivesTheSameRowsAsDuckDB(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Spark needs Hadoop's native helpers on Windows")
	}
	engine, recording := defaultEngine(t), filepath.Join(testenv.Root(), "examples", "sawtooth.nettrace.zip")
	folders := foldersOf(t, append(scriptedFleet(t), crashedTrace(t), scriptedETL(t), recording, version1(t))...)
	var defined []struct{ Name string }
	decode(t, []byte(output(t, engine, folders, "json", "SELECT view_name AS name FROM duckdb_views() WHERE NOT internal")), &defined)
	if len(defined) <= len(trace.Tables()) {
		t.Fatalf("there are only the views %v", defined)
	}
	var queries []string
	for _, view := range defined {
		queries = append(queries, "SELECT * FROM "+view.Name)
	}
	for _, q := range views.NamedQueries {
		queries = append(queries, q.SQL)
	}

	answers := askSpark(t, folders, queries)
	for i, sql := range append(queries, views.NamedQueries["leaking-sites"].SQL) {
		var rows jsonRows
		decode(t, []byte(output(t, engine, folders, "json", sql)), &rows)
		want, got := rows.lines(), answers[i].lines()
		if len(want) == 0 && i >= len(defined) {
			t.Errorf("%s has no rows to compare", sql)
		}
		if unordered := i < len(defined); unordered {
			slices.Sort(want)
			slices.Sort(got)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-DuckDB +Spark):\n%s", sql, diff)
		}
	}
}
