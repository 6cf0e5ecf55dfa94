package pipecapture_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/record"
	"leaktrace/internal/testkit/dotnettest"
)

func TestAllocationModes(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		for _, mode := range []record.Allocations{record.Exact, record.Sampled, record.Off} {
			r := start(t, record.Plan{Command: dotnettest.Example(t, sdk, "sawtooth").Command("600"), Allocations: mode})
			s := r.untilFirst("finalized objects", func(s *stream) bool { return s.finalized > 50 })
			r.stop(record.ErrInterrupted)
			r.finish(1)
			if (s.exact > 0) != (mode == record.Exact) || (s.samples > 0) != (mode != record.Off) {
				t.Errorf("mode %q: %d exact allocations, %d samples", mode, s.exact, s.samples)
			}
			if s.rundowns != 1 || len(s.losses)+len(r.warnings) > 0 {
				t.Errorf("mode %q: %d rundowns, losses %v, warnings %q", mode, s.rundowns, s.losses, r.warnings)
			}
		}
	})
}

func TestCommandThatExitsByItself(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		r := start(t, record.Plan{Command: dotnettest.Example(t, sdk, "sawtooth").Command("--wrong"), SnapshotAtStop: true})
		r.finish(1)
		s := r.streams[0]
		if r.status != 2 || s.exit == nil || s.exit.ExitStatus != 2 || s.name != "sawtooth" {
			t.Errorf("status %d, exit %+v, name %q", r.status, s.exit, s.name)
		}
		if len(s.losses) > 0 || !slices.Contains(s.methods, "Sawtooth.Program.Main") || len(r.warnings) != 1 || !r.warned("no snapshot at the stop") {
			t.Errorf("losses %v, %d methods, warnings %q", s.losses, len(s.methods), r.warnings)
		}
	})
}

func TestCommandThatCannotStart(t *testing.T) {
	r := start(t, record.Plan{Command: []string{"no-such-program"}})
	if <-r.done; r.err == nil || !strings.Contains(r.err.Error(), "cannot start the command") {
		t.Errorf("got %v", r.err)
	}
}

func TestSnapshotsFromStartToExit(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		r := start(t, record.Plan{Command: dotnettest.Example(t, sdk, "event-handler").Command("2")})
		eventually(t, "the exit", func() bool {
			if err := record.SnapshotAll(t.Context(), r); err != nil && !errors.Is(err, record.ErrNoHeap) {
				t.Error(err)
			}
			select {
			case <-r.done:
				return true
			default:
				return false
			}
		})
		r.finish(1)
		if s := r.streams[0]; s.inSnapshots("EventHandlers.Page") == 0 || r.status != 0 {
			t.Errorf("status %d, losses %v", r.status, s.losses)
		}
	})
}
