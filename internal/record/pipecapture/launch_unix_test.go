//go:build unix

package pipecapture_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/record"
	"leaktrace/internal/testkit/dotnettest"
)

// script is a shell script in which "$@" runs an example.
func script(t *testing.T, text string) []string {
	return append([]string{"sh", "-c", text, "sh"}, dotnettest.Example(t, "dotnet10", "sawtooth").Command()...)
}

func touch(t *testing.T, path string) {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestScriptThatIsSlowToStartItsPrograms(t *testing.T) {
	t.Parallel()
	gate := filepath.Join(t.TempDir(), "gate")
	r := start(t, record.Plan{Command: script(t, `until [ -e '`+gate+`' ]; do sleep 0.1; done; "$@" 0; "$@" 0; exit 7`), Allocations: record.Exact})
	r.until("a warning", func() bool { return r.warned("waiting for it to start one") })
	touch(t, gate)
	r.finish(2)
	if a, b := r.streams[0], r.streams[1]; r.status != 7 || a.pid == b.pid || a.exit == nil || b.exit == nil || b.exact == 0 {
		t.Errorf("status %d; processes %d and %d, exits %v and %v", r.status, a.pid, b.pid, a.exit, b.exit)
	}
}

func TestChildStartedAfterTheRecordingRuns(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := start(t, record.Plan{Command: script(t, `cd '`+dir+`'; "$@" 0; until [ -e gate ]; do sleep 0.1; done; "$@" 0 && touch ran`)})
	r.untilFirst("the first child's exit", func(s *stream) bool { return s.exit != nil })
	r.stop(context.DeadlineExceeded)
	r.finish(1)
	if !r.warned("is still running") {
		t.Errorf("warnings %q", r.warnings)
	}
	touch(t, filepath.Join(dir, "gate"))
	eventually(t, "the second child", func() bool { _, err := os.Stat(filepath.Join(dir, "ran")); return err == nil })
}

func TestKilledCommandHasFrameworkNames(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		r := start(t, record.Plan{Command: dotnettest.Example(t, sdk, "sawtooth").Command("600")})
		s := r.untilFirst("a precompiled method", func(s *stream) bool { return s.precompiled > 0 })
		if err := syscall.Kill(int(s.pid), syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		r.finish(1)
		if r.status != 137 || s.exit == nil || !slices.Equal(s.losses, []event.LossCause{event.Truncated}) {
			t.Errorf("status %d, exit %v, losses %v", r.status, s.exit, s.losses)
		}
	})
}

func TestHurryDoesNotWaitForAFrozenTarget(t *testing.T) {
	t.Parallel()
	pid := run(t, dotnettest.Example(t, "dotnet10", "sawtooth").Command("600")).Process.Pid
	r := start(t, record.Plan{PID: event.PID(pid)})
	s := r.untilFirst("events", func(s *stream) bool { return s.samples > 0 })
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	r.stop(record.ErrHurry)
	r.finish(1)
	if !r.warned("did not end its trace") || s.exit != nil || !proc.Alive(s.pid) {
		t.Errorf("exit %v, warnings %q", s.exit, r.warnings)
	}
}

func TestCommandThatIsNotDotnet(t *testing.T) {
	t.Parallel()
	for _, command := range [][]string{{"true"}, append([]string{"env", "DOTNET_EnableDiagnostics=0"}, dotnettest.Example(t, "dotnet10", "sawtooth").Command("0")...)} {
		r := start(t, record.Plan{Command: command})
		if <-r.done; r.err == nil || !strings.Contains(r.err.Error(), "is not a .NET program") || r.warned("still running") {
			t.Errorf("%s: error %v, warnings %q", command, r.err, r.warnings)
		}
	}
}

// However long a runtime takes to appear, as on a busy machine, the command is left to run.
func TestCommandWithNoRuntimeYetIsNotInterrupted(t *testing.T) {
	t.Parallel()
	input, feed := io.Pipe()
	r := start(t, record.Plan{Command: []string{"cat"}, Stdin: input})
	r.until("a warning", func() bool { return r.warned("waiting for it to start one") })
	feed.Close()
	if <-r.done; r.err == nil || !strings.Contains(r.err.Error(), "gave nothing to record") {
		t.Errorf("got %v", r.err)
	}
}
