package pipecapture_test

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/record"
	"leaktrace/internal/record/pipecapture"
	"leaktrace/internal/testkit/dotnettest"
)

// shortTempDir leaves room for a socket's name, which t.TempDir does not.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "t")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func TestKilledTargetHasNames(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		target := run(t, dotnettest.Example(t, sdk, "sawtooth").Command("600"), "TMPDIR="+shortTempDir(t))
		r := start(t, record.Plan{PID: event.PID(target.Process.Pid)})
		s := r.untilFirst("the name of a method compiled earlier", func(s *stream) bool {
			return s.precompiled > 0 && s.samples > 0 && slices.Contains(s.methods, "Sawtooth.Program.Main")
		})
		if err := target.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		r.finish(1)
		if s.name != "sawtooth" || s.exit == nil || s.exact > 0 || !slices.Equal(s.losses, []event.LossCause{event.Truncated}) {
			t.Errorf("name %q, exit %v, %d exact allocations, losses %v", s.name, s.exit, s.exact, s.losses)
		}
	})
}

// The runtime names a type once, so the second recording shows that the first left nothing switched on.
func TestEachAttachGetsSnapshotsWithTypeNames(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		pid := event.PID(run(t, dotnettest.Example(t, sdk, "event-handler").Command("600")).Process.Pid)
		for _, atStop := range []bool{false, true} {
			r := start(t, record.Plan{PID: pid, SnapshotAtStop: atStop})
			s := r.untilFirst("names", func(s *stream) bool { return s.precompiled > 0 })
			if !atStop {
				if paused, err := r.Snapshot(t.Context(), pid); err != nil || paused <= 0 {
					t.Fatalf("paused for %v: %v", paused, err)
				}
			}
			r.stop(context.DeadlineExceeded)
			r.finish(1)
			if pages := s.inSnapshots("EventHandlers.Page"); pages == 0 || s.rundowns != 1 || s.exit != nil || len(s.losses)+len(r.warnings) > 0 || !proc.Alive(pid) {
				t.Errorf("at stop %v: %d pages, %d rundowns, exit %v, losses %v, warnings %q", atStop, pages, s.rundowns, s.exit, s.losses, r.warnings)
			}
		}
	})
}

func TestNameFindsLaterInstances(t *testing.T) {
	t.Parallel()
	// The copy has a name that no other process on the machine has.
	example, dir, name := dotnettest.Example(t, "dotnet10", "gchandle"), t.TempDir(), "App "+rand.Text()
	for _, extension := range []string{".dll", ".runtimeconfig.json"} {
		content, err := os.ReadFile(strings.TrimSuffix(example.DLL, ".dll") + extension)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name+extension), content, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	run(t, example.Command("600"))
	example.DLL = filepath.Join(dir, name+".dll")
	first := run(t, example.Command("600"))
	r := start(t, record.Plan{Name: strings.ToLower(name) + ".exe"})
	r.untilFirst("the first instance", func(s *stream) bool { return s.samples > 0 })
	second := run(t, example.Command("600"))
	r.until("the second instance", func() bool { return len(r.streams) > 1 })
	r.stop(record.ErrInterrupted)
	r.finish(2)
	if a, b := r.streams[0], r.streams[1]; int(a.pid) != first.Process.Pid || int(b.pid) != second.Process.Pid || b.name != name {
		t.Errorf("traced %s %d and %s %d", a.name, a.pid, b.name, b.pid)
	}
}

func TestNothingToAttachTo(t *testing.T) {
	t.Parallel()
	for want, plan := range map[string]record.Plan{
		"is not a .NET program":     {PID: event.PID(os.Getpid())},
		"no process has the id":     {PID: 1 << 30},
		"is not a .NET program, or": {Name: filepath.Base(os.Args[0])},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			r := start(t, plan)
			if <-r.done; r.err == nil || !strings.Contains(r.err.Error(), want) {
				t.Errorf("got %v", r.err)
			}
		})
	}
}

func TestNameThatNeverRuns(t *testing.T) {
	t.Parallel()
	r := start(t, record.Plan{Name: rand.Text()})
	r.until("a warning", func() bool { return r.warned("waiting for one to start") })
	r.stop(record.ErrInterrupted)
	if <-r.done; r.err == nil || !strings.Contains(r.err.Error(), "ran during the recording") {
		t.Errorf("got %v", r.err)
	}
}

func TestExactAllocationsNeedALaunch(t *testing.T) {
	if _, err := pipecapture.New(record.Plan{PID: 1, Allocations: record.Exact}); err == nil || !strings.Contains(err.Error(), "launch the program") {
		t.Errorf("got %v", err)
	}
}
