package dotnet

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/perftest"
	"leaktrace/internal/testkit/testenv"
)

func needRights(t *testing.T) {
	t.Helper()
	perftest.NeedRights(t)
}

const kindsProject = "internal/testkit/e2e/dotnet/testdata/kinds"

func buildKinds(t *testing.T) dotnettest.Program {
	t.Helper()
	needRights(t)
	program, err := dotnettest.Build(testenv.Tool(t, "dotnet10"), kindsProject)
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func TestEachKindIsOneFindingAtItsLine(t *testing.T) {
	testenv.Long(t)
	program := buildKinds(t)
	source, err := os.ReadFile(filepath.Join(testenv.Root(), kindsProject, "Program.cs"))
	if err != nil {
		t.Fatal(err)
	}
	var group sync.WaitGroup
	defer group.Wait()
	for kind, advice := range map[string]string{
		"two-lines": "Free", "busy-type": "Free", "dropped": "Dispose the FileStream", "added": "Remove entries from Kinds.kept",
		"registered": "Dispose the registration", "watcher": "Dispose the FileSystemWatcher", "accepted": "Dispose each accepted",
	} {
		group.Go(func() {
			t.Run(kind, func(t *testing.T) {
				var want, got []int
				for i, line := range strings.Split(string(source), "\n") {
					if strings.HasSuffix(line, "// "+kind) {
						want = append(want, i+1)
					}
				}
				findings, ids := record(t, append([]string{"--"}, program.Command(kind)...)...).Findings, map[string]bool{}
				for _, f := range findings {
					if f.Verdict != "leak" && f.Verdict != "undisposed" {
						continue
					} else if len(f.Stack) == 0 || ids[f.ID] || !strings.Contains(f.Advice, advice) {
						t.Fatalf("got %+v, want advice to %q", f, advice)
					}
					got, ids[f.ID] = append(got, f.Stack[0].Line), true
				}
				if slices.Sort(got); !slices.Equal(got, want) {
					t.Errorf("got the lines %v, want %v: %+v", got, want, findings)
				}
			})
		})
	}
}

func TestDiffSaysFixedOnlyOfWhatWasReleased(t *testing.T) {
	testenv.Long(t)
	program := buildKinds(t)
	var group sync.WaitGroup
	defer group.Wait()
	for _, c := range []struct{ kind, flags, want string }{
		{"two-lines", "", "[unchanged fixed]"},
		{"dropped", "", "[new]"},
		{"dropped", "--via eventpipe", "[new]"},
		{"dropped", "--via eventpipe --no-snapshots", "[unchanged]"},
		{"added", "--snapshot-every 2s --pid", "[fixed]"},
	} {
		group.Go(func() {
			t.Run(c.kind+c.flags, func(t *testing.T) {
				diff := exec.Command(leaktrace, "diff", "--format", "json")
				for _, command := range [][]string{program.Command(c.kind), program.Command(c.kind, "fixed")} {
					target := append([]string{"--"}, command...)
					if strings.HasSuffix(c.flags, "--pid") {
						_, pid := startExample(t, command)
						target = []string{pid}
					}
					cmd, trace := recordCommand(t, append(strings.Fields(c.flags), target...)...)
					testenv.Run(t, cmd)
					diff.Args = append(diff.Args, trace)
				}
				var result struct{ Changes []struct{ Status string } }
				output := testenv.Run(t, diff)
				if err := json.Unmarshal([]byte(output.Stdout), &result); err != nil {
					t.Fatalf("%v: %+v", err, output)
				}
				var got []string
				for _, change := range result.Changes {
					got = append(got, change.Status)
				}
				if fmt.Sprint(got) != c.want {
					t.Errorf("got %v, want %s: %s", got, c.want, output.Stdout)
				}
			})
		})
	}
}
