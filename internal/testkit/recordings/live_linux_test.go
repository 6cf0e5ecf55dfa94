package recordings

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"leaktrace/internal/output"
	"leaktrace/internal/testkit/perftest"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/internal/testkit/winetest"
)

var (
	record   = flag.String("record", "", "TestRecord records the cases whose names match this `pattern`, or with \"stored\" those that the project holds")
	recordTo = flag.String("to", "", "TestRecord keeps its recordings in this `folder`, and leaves the project's alone")
)

func matching(t *testing.T, pattern string) []Case {
	t.Helper()
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		t.Fatal(err)
	}
	cases := slices.DeleteFunc(allCases(t), func(c Case) bool {
		if pattern == "stored" {
			return !c.Stored()
		}
		return !wanted.MatchString(c.Name())
	})
	if len(cases) == 0 {
		t.Fatalf("no case matches %q", pattern)
	}
	return cases
}

// recordAndScore records cases live, each to the archive that it is given.
func recordAndScore(t *testing.T, cases []Case, archiveOf func(Case) string) *tally {
	perftest.NeedRights(t)
	for _, tool := range winetest.Tools {
		testenv.Tool(t, tool)
	}
	recorder, err := NewRecorder()
	if err != nil {
		t.Fatal(err)
	}
	defer recorder.Close()
	var scores tally
	var running errgroup.Group
	running.SetLimit(AtOnce)
	for _, c := range cases {
		running.Go(func() error {
			t.Run(c.Name(), func(t *testing.T) {
				if err := recorder.Record(c, archiveOf(c)); err != nil {
					t.Fatal(err)
				}
				report, outcome := replay(t, c, archiveOf(c))
				scores.add(c, outcome)
				if outcome != Right {
					var text strings.Builder
					_ = output.Text(&text, report, output.TextOptions{}) // a Builder takes anything
					t.Logf("%s:\n%s", outcome, &text)
				}
			})
			return nil
		})
	}
	_ = running.Wait() // each test reports its own failure
	t.Logf("the score:\n%s", &scores)
	return &scores
}

func in(dir string) func(Case) string {
	return func(c Case) string { return filepath.Join(dir, c.Name()+".tar.gz") }
}

// TestRecord is the work of scripts/record-corpus. It fails only if a recording cannot be made.
func TestRecord(t *testing.T) {
	if *record == "" {
		t.Skip("scripts/record-corpus runs it")
	}
	archiveOf := Case.Archive
	if *recordTo != "" {
		archiveOf = in(*recordTo)
	}
	recordAndScore(t, matching(t, *record), archiveOf)
}

// TestLiveScore holds fresh recordings of the .NET programs to the goals in docs/corpus.md.
func TestLiveScore(t *testing.T) {
	testenv.Long(t)
	scores := recordAndScore(t, matching(t, `^dotnet/.*\.linux\.\w+(\.net8)?$|^hosted/.*\.(bug|fixed)\.linux\.\w+$`), in(t.ArtifactDir()))
	targets := map[string]int{"dotnet linux launch": 15, "dotnet linux attach": 13, "hosted linux launch": 8, "hosted linux attach": 6}
	for name, outcomes := range scores.groups {
		least := targets[strings.TrimSuffix(strings.TrimSuffix(name, " bug"), " net8")]
		if strings.HasSuffix(name, "bug") && (outcomes[Right] < least || outcomes[Silent] > 0) {
			t.Errorf("%s: %v, and the target is %d right and none silent", name, outcomes, least)
		}
		if strings.HasSuffix(name, "healthy") && outcomes[FalseAlarm] > 0 {
			t.Errorf("%s: %v", name, outcomes)
		}
	}
}

func TestLiveHealthyProgramsHaveNoLeak(t *testing.T) {
	testenv.Long(t)
	scores := recordAndScore(t, matching(t, `^real/serve\.(nginx|redis|python|node|go-server|git|make)\.linux\.launch$`), in(t.ArtifactDir()))
	if outcomes := scores.groups["real linux launch healthy"]; outcomes[FalseAlarm]+outcomes[Vague] > 0 {
		t.Errorf("%v", outcomes)
	}
}

func TestScrubberLeavesNoFolderOrNameOfThisMachine(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	t.Setenv("PATH", os.DevNull)
	scrubber, err := newScrubber("/home/ada/tmp/17")
	if err != nil {
		t.Fatal(err)
	}
	const text = `/home/ada/tmp/17/app.dll /home/ada/go/pkg \??\Z:\home\ada\tmp\17\trace /home/ada-2/app /usr/lib/libc.so.6`
	if got, want := scrubber.scrub(text), `/tmp/corpus/app.dll /home/user/go/pkg \??\Z:\tmp\corpus\trace /home/ada-2/app /usr/lib/libc.so.6`; got != want {
		t.Errorf("got %s", got)
	}
	host, err := os.Hostname()
	if got, want := scrubber.scrub("fetch on "+host+" /sys/"+host), "fetch on host /sys/"+host; err != nil || got != want {
		t.Errorf("got %s; error %v", got, err)
	}
}
