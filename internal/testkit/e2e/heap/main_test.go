// Package heap tests the built executable's snapshots, heap command and heap findings.
package heap

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

var leaktrace string

func TestMain(m *testing.M) { testenv.SlowMain(m, &leaktrace) }

func command(args ...string) *exec.Cmd {
	cmd := exec.Command(leaktrace, args...)
	cmd.Env = dotnettest.Env()
	return cmd
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	result := testenv.Run(t, command(args...))
	if result.Status != 0 {
		t.Fatalf("%q: %+v", args, result)
	}
	return result.Stdout
}

func ask[T any](t *testing.T, args ...string) (answer T) {
	t.Helper()
	if err := json.Unmarshal([]byte(run(t, append(args, "--format", "json")...)), &answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

func findings(t *testing.T, trace string) []finding.Finding {
	t.Helper()
	return ask[finding.Report](t, "report", trace).Findings
}

// cause spells all of a finding that does not depend on how long the program ran.
func cause(f finding.Finding) string {
	_, site, _ := strings.Cut(f.Site, "!")
	return fmt.Sprintf("%s %s %s%s at %s: %s", f.Verdict, f.Resource, f.Type, strings.TrimRight(" "+f.Shape+f.TargetType, " "), site, strings.Join(f.RootPath, " > "))
}

func counts(types heap.Types, name string) []int64 {
	for _, y := range types.Types {
		if y.Name == name {
			return y.Counts
		}
	}
	return nil
}
