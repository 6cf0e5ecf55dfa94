package heap

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

func onEachRuntime(t *testing.T, name string, test func(t *testing.T, sdk string)) {
	for _, sdk := range dotnettest.SDKs {
		t.Run(name+"/"+sdk, func(t *testing.T) {
			t.Parallel()
			test(t, sdk)
		})
	}
}

func record(t *testing.T, args ...string) (trace string) {
	t.Helper()
	trace = filepath.Join(t.TempDir(), "trace")
	run(t, append([]string{"record", "-o", trace, "--via", "eventpipe"}, args...)...)
	return trace
}

func launch(t *testing.T, command []string, flags ...string) (trace string) {
	t.Helper()
	return record(t, slices.Concat(flags, []string{"--"}, command)...)
}

// startExample returns once the example is at work.
func startExample(t *testing.T, command []string) (example *exec.Cmd, pid string) {
	t.Helper()
	example = exec.Command(command[0], command[1:]...)
	output, err := example.StdoutPipe()
	if err == nil {
		err = example.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = example.Process.Kill(), example.Wait() })
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return example, strconv.Itoa(example.Process.Pid)
}

// attachAndAsk takes three snapshots from another process, with time for the example to work between them.
func attachAndAsk(t *testing.T, example []string) (trace string) {
	t.Helper()
	target, pid := startExample(t, example)
	trace = filepath.Join(t.TempDir(), "trace")
	recorder := command("record", "-o", trace, "--via", "eventpipe", "--pid", pid)
	if err := recorder.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = recorder.Process.Kill(), recorder.Wait() })
	deadline := time.Now().Add(2 * time.Minute)
	for taken := 0; taken < 3; {
		time.Sleep(1500 * time.Millisecond)
		if result := testenv.Run(t, command("snapshot", "--trace", trace)); result.Status == 0 {
			taken++
		} else if taken > 0 || time.Now().After(deadline) {
			t.Fatalf("snapshot: %+v", result)
		}
	}
	// A target that is killed loses the events that it has not yet sent.
	for len(snapshotsSoFar(t, trace)) < 3 && time.Now().Before(deadline) {
		time.Sleep(200 * time.Millisecond)
	}
	if err := target.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := recorder.Wait(); err != nil {
		t.Fatal(err)
	}
	if taken := snapshotsSoFar(t, trace); len(taken) != 3 {
		t.Fatalf("three requests gave %+v", taken)
	}
	return trace
}

func snapshotsSoFar(t *testing.T, trace string) []heap.Snapshot {
	t.Helper()
	return slices.DeleteFunc(ask[heap.Types](t, "heap", "types", trace).Snapshots, func(s heap.Snapshot) bool { return !s.Complete || s.PauseNanos <= 0 })
}

func expectClean(t *testing.T, trace string) {
	t.Helper()
	if taken := snapshotsSoFar(t, trace); len(taken) < 2 {
		t.Errorf("too few snapshots to show growth: %+v", taken)
	}
	for _, f := range findings(t, trace) {
		if f.Verdict != finding.Unclear || f.Resource == "object" {
			t.Errorf("false alarm: %s; %s", cause(f), f.Evidence)
		}
	}
}

func onlyFinding(t *testing.T, trace string) finding.Finding {
	t.Helper()
	found := findings(t, trace)
	if len(found) != 1 {
		t.Fatalf("want one finding, got:\n%s", run(t, "report", trace))
	}
	return found[0]
}

func TestSubscribersThatPileUp(t *testing.T) {
	testenv.Long(t)
	for _, story := range []struct {
		example, kind, site, path string
		bytesEach                 int64
	}{
		{"event-handler", "leak object EventHandlers.Page event", "EventHandlers.Page..ctor", "static Theme.Current > Theme.Changed > Page", 10 << 10},
		{"snapshots", "leak object Snapshots.OptionsDialog event", "Snapshots.OptionsDialog..ctor", "static Program.window > MainWindow.apply > Button.Click > OptionsDialog", 150},
	} {
		check := func(t *testing.T, f finding.Finding, start string) {
			if got := cause(f); !strings.HasPrefix(got, start) || !strings.HasSuffix(got, ": "+story.path) || *f.RetainedBytes < (f.Outstanding-1)*story.bytesEach {
				t.Errorf("got %s, with %d objects and %d bytes", got, f.Outstanding, *f.RetainedBytes)
			}
		}
		onEachRuntime(t, story.example+"/every", func(t *testing.T, sdk string) {
			example := dotnettest.Example(t, sdk, story.example)
			check(t, onlyFinding(t, launch(t, example.Command("7"), "--snapshot-every", "2s")), story.kind+" at "+story.site+":")
			expectClean(t, launch(t, example.Command("7", "--fixed"), "--snapshot-every", "2s"))
		})
		onEachRuntime(t, story.example+"/asked", func(t *testing.T, sdk string) {
			example := dotnettest.Example(t, sdk, story.example)
			check(t, onlyFinding(t, attachAndAsk(t, example.Command("600"))), story.kind)
			expectClean(t, attachAndAsk(t, example.Command("600", "--fixed")))
		})
	}
}

func TestGCHandlesWithASnapshotAtTheStop(t *testing.T) {
	testenv.Long(t)
	check := func(t *testing.T, trace string) {
		const bytesEach = 24 + 24 + 64<<10
		f := onlyFinding(t, trace)
		if want := "leak gchandle strong GCHandles.Download at GCHandles.Downloader.Begin: strong GC handle > Download"; cause(f) != want || f.RetainedBytes == nil {
			t.Fatalf("got %s, want %s", cause(f), want)
		}
		// The program runs on for a moment after the snapshot.
		if held := *f.RetainedBytes / bytesEach; *f.RetainedBytes%bytesEach != 0 || held > f.Outstanding || held < f.Outstanding/2 {
			t.Errorf("%d handles retain %d bytes", f.Outstanding, *f.RetainedBytes)
		}
	}
	onEachRuntime(t, "gchandle", func(t *testing.T, sdk string) {
		example := dotnettest.Example(t, sdk, "gchandle")
		check(t, launch(t, example.Command("20"), "--snapshot", "--duration", "5s"))
		_, pid := startExample(t, example.Command("600"))
		check(t, record(t, "--pid", pid, "--snapshot", "--duration", "5s"))
	})
}

// Each of these has one cause, which snapshots must neither hide nor repeat.
func TestOtherStoriesWithSnapshots(t *testing.T) {
	testenv.Long(t)
	for example, want := range map[string]string{
		"sawtooth": "undisposed handle ",
		"gchandle": "leak gchandle strong GCHandles.Download at GCHandles.Downloader.Begin: ",
		"timers":   "leak timer Timer Timers.Analyzer at Timers.Analyzer.Start: static ",
	} {
		onEachRuntime(t, example, func(t *testing.T, sdk string) {
			trace := launch(t, dotnettest.Example(t, sdk, example).Command("7"), "--snapshot-every", "2s")
			got := cause(onlyFinding(t, trace))
			if !strings.HasPrefix(got, want) || example == "sawtooth" && !strings.Contains(got, "at Sawtooth.StatusPoller.Poll:") || len(snapshotsSoFar(t, trace)) < 2 {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestAHealthyProgramStaysClean(t *testing.T) {
	testenv.Long(t)
	onEachRuntime(t, "healthy", func(t *testing.T, sdk string) {
		example := dotnettest.Example(t, sdk, "healthy")
		expectClean(t, launch(t, example.Command("12"), "--snapshot-every", "2s"))
		expectClean(t, attachAndAsk(t, example.Command("600")))
	})
}
