package dotnet

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

const seconds = "8"

// blame is the one leak or undisposed finding that a run must have; the zero value means none.
type blame struct{ verdict, resource, site, typeName string }

var (
	sawtooth       = blame{"undisposed", "handle", "Sawtooth.StatusPoller.Poll", "SafeFileHandle"}
	sawtoothByType = blame{"undisposed", "handle", "", "SafeFileHandle"}
	timers         = blame{"leak", "timer", "Timers.Analyzer.Start", ""}
)

func (want blame) check(t *testing.T, r report) {
	t.Helper()
	found := 0
	for _, f := range r.Findings {
		if f.Verdict != "leak" && f.Verdict != "undisposed" {
			continue
		}
		if found++; f.Verdict != want.verdict || f.Resource != want.resource || !strings.HasSuffix(f.Site, want.site) ||
			!strings.Contains(f.Type+" "+f.TargetType, want.typeName) {
			t.Errorf("got %+v, want %+v", f, want)
		}
	}
	if want != (blame{}) && found != 1 {
		t.Errorf("want only %+v, got %+v", want, r.Findings)
	}
}

func TestStories(t *testing.T) {
	testenv.Long(t)
	runs := []struct {
		example, fixed     string
		launched, attached blame
		attachFlags        []string
	}{
		{example: "sawtooth", launched: sawtooth, attached: sawtoothByType},
		{example: "sawtooth", fixed: "--fixed"},
		// After a late attach only a snapshot tells what the handles hold.
		{
			example: "gchandle", attachFlags: []string{"--snapshot"},
			launched: blame{"leak", "gchandle", "GCHandles.Downloader.Begin", ""}, attached: blame{"leak", "gchandle", "", "Download"},
		},
		{example: "gchandle", fixed: "--fixed", attachFlags: []string{"--snapshot"}},
		{example: "timers", launched: timers, attached: timers},
		{example: "timers", fixed: "--fixed"},
		{example: "healthy"},
	}
	for _, sdk := range dotnettest.SDKs {
		// The examples mostly sleep, so more of them run at once than t.Parallel would allow.
		var group sync.WaitGroup
		for _, run := range runs {
			name, example := sdk+"/"+run.example+run.fixed, dotnettest.Example(t, sdk, run.example)
			group.Go(func() {
				t.Run(name+"/launch", func(t *testing.T) {
					r := record(t, append([]string{"--"}, example.Command(strings.Fields(seconds+" "+run.fixed)...)...)...)
					checkWhole(t, r)
					run.launched.check(t, r)
				})
				t.Run(name+"/attach", func(t *testing.T) {
					_, pid := startExample(t, example.Command(strings.Fields("600 "+run.fixed)...))
					r := record(t, append([]string{"--pid", pid, "--duration", seconds + "s"}, run.attachFlags...)...)
					checkWhole(t, r)
					run.attached.check(t, r)
				})
			})
		}
		group.Wait()
	}
}

// checkWhole keeps an empty recording from passing as a healthy one.
func checkWhole(t *testing.T, r report) {
	t.Helper()
	if !r.Trace.Complete || r.Trace.Records < 500 {
		t.Errorf("trace: %+v", r.Trace)
	}
}

func TestDotnetRunTracesTheProgramAndNotTheSDK(t *testing.T) {
	testenv.Long(t)
	for _, sdk := range dotnettest.SDKs {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			// The build writes beside the sources, so it gets a copy.
			examples := t.TempDir()
			if err := os.CopyFS(examples, os.DirFS(filepath.Join(testenv.Root(), "examples"))); err != nil {
				t.Fatal(err)
			}
			cmd, trace := recordCommand(t, "--", testenv.Tool(t, sdk), "run", "--project", filepath.Join(examples, "sawtooth"), "--", "4")
			if result := testenv.Run(t, cmd); result.Status != 0 {
				t.Fatalf("%+v", result)
			}
			r := reportOn(t, trace, "--all")
			sawtooth.check(t, r)
			for _, f := range r.Findings {
				// The SDK may be started through a shell script, which is a program like any other.
				if f.Process != "sawtooth" && (f.Process != sdk || f.Verdict == "unclear" || strings.Contains(f.Site, "coreclr")) {
					t.Errorf("a finding in another process: %+v", f)
				}
			}
		})
	}
}

func TestWhatAnAttachNames(t *testing.T) {
	testenv.Long(t)
	for via, want := range map[string]blame{"eventpipe": sawtoothByType, "perf": sawtooth} {
		t.Run(via, func(t *testing.T) {
			if via == "perf" && runtime.GOOS != "linux" {
				t.Skip("only Linux has it")
			} else if via == "perf" {
				testenv.Need(t, "the right to record system calls", exec.Command(leaktrace, "doctor").Run())
			}
			target, pid := startExample(t, dotnettest.Example(t, "dotnet10", "sawtooth").Command("600"))
			want.check(t, record(t, "--via", via, "--pid", pid, "--duration", "4s"))
			if err := target.Process.Kill(); err != nil {
				t.Errorf("the target did not run on: %v", err)
			}
		})
	}
}

// This is the one live verdict over EventPipe that is not left to .ci/long.
func TestALaunchCountsEveryLeakedGCHandle(t *testing.T) {
	testenv.Tool(t, "dotnet10")
	steps, err := dotnettest.Compile("dotnet10", dotnettest.Steps())
	if err != nil {
		t.Fatal(err)
	}
	r := record(t, append([]string{"--via", "eventpipe", "--allocations", "exact", "--no-snapshots", "--"}, steps.Command("work", "10")...)...)
	checkWhole(t, r)
	if !slices.ContainsFunc(r.Findings, func(f reportedFinding) bool {
		return f.Verdict == "leak" && f.Site == "steps.dll!Steps.Pin" && f.Outstanding == 400
	}) {
		t.Errorf("got %+v", r.Findings)
	}
}

func TestBundledRecording(t *testing.T) {
	sawtooth.check(t, reportOn(t, filepath.Join(testenv.Root(), "examples", "sawtooth.nettrace.zip")))
}

// The benchmarks' inputs, at a small size.
func TestLoadRecordings(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	dotnet, dir := testenv.Tool(t, "dotnet10"), t.TempDir()
	mixed, heap := filepath.Join(dir, "mixed.nettrace"), filepath.Join(dir, "heap.nettrace")
	if err := dotnettest.RecordMixed(t.Context(), dotnet, mixed, 50_000); err != nil {
		t.Fatal(err)
	}
	blame{"leak", "gchandle", "Load.Program.Hold", ""}.check(t, reportOn(t, mixed))
	if err := dotnettest.RecordHeap(t.Context(), dotnet, heap, 777); err != nil {
		t.Fatal(err)
	}
	if result := testenv.Run(t, exec.Command(leaktrace, "heap", "types", heap)); !regexp.MustCompile(`(?m)^ *777 .*\bNode$`).MatchString(result.Stdout) {
		t.Errorf("%+v", result)
	}
}
