package query

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/share/views"
	"leaktrace/internal/testkit/testenv"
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
		lines = append(lines, strings.ReplaceAll(string(line), ".0,", ",")) // Python writes a whole float as 7.0
	}
	return lines
}

// askSpark returns the rows of each step, as testdata/answer.py takes them.
func askSpark(t *testing.T, steps []string) []jsonRows {
	t.Helper()
	submit, dir := testenv.Tool(t, "spark-submit"), t.TempDir()
	asked, err := json.Marshal(steps)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "steps.json"), asked, 0o600))
	cmd := exec.CommandContext(t.Context(), submit, "--master", "local[2]", "--conf", "spark.ui.enabled=false",
		// The data is tiny, so compiling would cost more than it saves.
		"--conf", "spark.sql.shuffle.partitions=1", "--conf", "spark.sql.codegen.wholeStage=false",
		"--driver-java-options", "-XX:TieredStopAtLevel=1",
		filepath.Join(testenv.Root(), "internal", "share", "query", "testdata", "answer.py"), "steps.json", "answers.json")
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

// comparison is one step for Spark, and the SQL with which `query` must get the same rows from some paths.
type comparison struct {
	step, sql string
	paths     []string
}

// everyView compares the views that read traces, or else those that read summaries.
func everyView(ofTraces bool, paths ...string) (all []comparison) {
	for name := range views.All() {
		sql := "SELECT * FROM " + name
		if named, isNamed := views.NamedQueries[strings.ReplaceAll(name, "_", "-")]; isNamed {
			sql = named.SQL
		}
		if views.Likely(sql).ReadsTraces() == ofTraces && !strings.HasPrefix(name, "stored_") {
			all = append(all, comparison{sql, sql, paths})
		}
	}
	return all
}

func TestSparkGivesTheSameRowsAsDuckDB(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Spark needs Hadoop's native helpers on Windows")
	}
	recording := filepath.Join(testenv.Root(), "examples", "sawtooth.nettrace.zip")
	folders := foldersOf(t, append(scriptedFleet(t), crashedTrace(t), scriptedETL(t), recording)...)
	withOlder := append(foldersOf(t, version1(t)), folders...)
	printed := func(folders []string) comparison {
		file := filepath.Join(t.TempDir(), "views.sql")
		check(t, os.WriteFile(file, []byte(views.Spark.Views(folders).String()), 0o600))
		return comparison{step: file}
	}
	store, _ := scriptedStore(t)
	index(t, store)
	changed := sightings[0]
	changed.line = 77
	send(t, changed.write(t), store)

	const explain = "EXPLAIN FORMATTED SELECT * FROM leaking_sites"
	comparisons := slices.Concat(
		[]comparison{printed(withOlder)}, everyView(true, withOlder...),
		[]comparison{printed(folders), {"rank", views.NamedQueries["leaking-sites"].SQL, folders}},
		[]comparison{{step: filepath.Join(store, "views-spark.sql")}}, everyView(false, store),
		[]comparison{
			{step: filepath.Join(store, "views-spark-traces.sql")}, {"SELECT * FROM marks", "FROM marks", []string{store}},
			{step: "CREATE OR REPLACE TEMPORARY VIEW chosen_findings AS SELECT * FROM fleet_findings WHERE date >= DATE '2026-03-03'"}, {step: explain},
		})
	var steps []string
	for _, c := range comparisons {
		steps = append(steps, c.step)
	}
	answers := askSpark(t, steps)
	for i, c := range comparisons {
		if c.sql != "" {
			c.check(t, answers[i].lines())
		}
	}
	if plan := answers[len(answers)-1].lines()[0]; !partitionFilter.MatchString(plan) {
		t.Errorf("Spark's plan does not prune by date:\n%s", plan)
	}
}

var partitionFilter = regexp.MustCompile(`PartitionFilters: \[[^\]]*date#\d+ \\u003e= 2026-03-03`)

func (c comparison) check(t *testing.T, got []string) {
	t.Helper()
	var rows jsonRows
	decode(t, []byte(output(t, defaultEngine(t), c.paths, "json", c.sql)), &rows)
	want := rows.lines()
	if isNamed := strings.HasPrefix(c.sql, "--"); !isNamed {
		slices.Sort(want)
		slices.Sort(got)
	} else if len(want) == 0 {
		t.Errorf("%s has no rows to compare", c.sql)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-DuckDB +Spark):\n%s", c.sql, diff)
	}
}
