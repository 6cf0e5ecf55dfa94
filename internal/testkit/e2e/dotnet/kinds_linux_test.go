package dotnet

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"leaktrace/internal/source/linux"
	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

func needRights(t *testing.T) {
	t.Helper()
	source := linux.Open(linux.Options{})
	defer source.Close()
	testenv.Need(t, "the right to record system calls", source.Refusal)
}

// TestScore runs the shared programs' own scorer.
func TestScore(t *testing.T) {
	needRights(t)
	totals := regexp.MustCompile(`(\d+)/15 right, 0 silent, 0/18 false alarms\n$`)
	for _, sdk := range dotnettest.SDKs {
		listed := testenv.Run(t, exec.Command(testenv.Tool(t, sdk), "--list-sdks")).Stdout
		root := filepath.Dir(regexp.MustCompile(`\[(.*)\]`).FindStringSubmatch(listed)[1])
		for _, way := range []struct {
			name, flags string
			least       int
		}{{"launch", "", 14}, {"attach", "--snapshot-every 2s", 7}} {
			result := testenv.Run(t, exec.Command(testenv.Tool(t, "python3"), testenv.Shared(t, "programs/score.py"), "--leaktrace", leaktrace,
				"--dotnet", root, "--only", way.name, "--flags="+way.flags, testenv.Shared(t, "programs/dotnet")))
			t.Logf("%s:\n%s%s", sdk, result.Stdout, result.Stderr)
			if total := totals.FindStringSubmatch(result.Stdout); total == nil {
				t.Errorf("%s, %s: a leak was missed, or a healthy program was blamed", sdk, way.name)
			} else if right, _ := strconv.Atoi(total[1]); right < way.least {
				t.Errorf("%s, %s: %d right, and the target is %d", sdk, way.name, right, way.least)
			}
		}
	}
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
	program := buildKinds(t)
	source, err := os.ReadFile(filepath.Join(testenv.Root(), kindsProject, "Program.cs"))
	if err != nil {
		t.Fatal(err)
	}
	var group sync.WaitGroup
	defer group.Wait()
	for kind, advice := range map[string]string{
		"two-lines": "Free", "busy-type": "Free", "dropped": "Dispose the FileStream", "added": "Remove entries from the List<object>",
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
