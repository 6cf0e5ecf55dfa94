package query_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

var shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")

type rankedSite struct {
	Process, Site, Resource, Type string
	Hosts, Traces, Outstanding    int
}

// runGuide runs the guide's commands in the current folder, in one shell, and returns what they printed.
func runGuide(t *testing.T) string {
	testenv.Tool(t, "duckdb")
	testenv.Tool(t, "spark-submit")
	tools := t.TempDir()
	check(t, os.Symlink(testenv.Tool(t, "dotnet10"), filepath.Join(tools, "dotnet")))
	check(t, os.Symlink(leaktrace, filepath.Join(tools, "leaktrace")))
	for _, folder := range []string{"examples", "spark"} {
		check(t, os.CopyFS(folder, os.DirFS(filepath.Join(testenv.Root(), folder))))
	}
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "analysts-guide.md"))
	check(t, err)
	var script strings.Builder
	for _, block := range shellBlock.FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-eux", "-c", script.String())
	cmd.Env = append(dotnettest.Env(), "PATH="+tools+":"+os.Getenv("PATH"), "LC_ALL=C.UTF-8", "SPARK_LOCAL_HOSTNAME=localhost")
	result := testenv.Run(t, cmd)
	if result.Status != 0 {
		t.Fatalf("status %d\n%s\n%s", result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func TestTheGuideRunsAsWritten(t *testing.T) {
	testenv.Long(t)
	if runtime.GOOS == "windows" {
		t.Skip("the guide's commands are for a Unix shell")
	}
	dir := filepath.Join(t.TempDir(), "Zoë [work]")
	check(t, os.Mkdir(dir, 0o700))
	t.Chdir(dir)
	printed := runGuide(t)

	const site = "gchandle.dll!GCHandles.Downloader.Begin"
	for _, row := range []string{site + ` +gchandle +strong +1 +2 `, `│ ` + site + ` +│ +\d+ +│`} {
		if !regexp.MustCompile(row).MatchString(printed) {
			t.Errorf("nothing matches %q in:\n%s", row, printed)
		}
	}

	var bySpark, byDuckDB []rankedSite
	ranking, err := os.ReadFile("ranking.json")
	check(t, err)
	check(t, json.Unmarshal(ranking, &bySpark))
	check(t, json.Unmarshal([]byte(succeed(t, leaktrace, "query", "traces", "--name", "leaking-sites", "--format", "json")), &byDuckDB))
	if diff := cmp.Diff(byDuckDB, bySpark); diff != "" || len(bySpark) != 1 || bySpark[0].Site != site {
		t.Fatalf("the ranking is %+v (-DuckDB +Spark):\n%s", bySpark, diff)
	}

	// Each process's curve ends at its share of the ranking's total.
	growth, err := os.ReadFile("growth.csv")
	check(t, err)
	rows, err := csv.NewReader(bytes.NewReader(growth)).ReadAll()
	check(t, err)
	last, total := map[string]int{}, 0
	for _, row := range rows[1:] {
		outstanding, err := strconv.Atoi(row[3])
		check(t, err)
		total += outstanding - last[row[1]]
		last[row[1]] = outstanding
	}
	if len(last) != 2 || total != bySpark[0].Outstanding {
		t.Errorf("the curves end at %v, and the ranking has %d", last, bySpark[0].Outstanding)
	}
}
