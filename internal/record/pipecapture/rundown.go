package pipecapture

import (
	"context"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/dotnet/diagipc"
)

// firstRundown gives a launched program time to start.
const firstRundown = 2 * time.Second

// takeRundowns names code while the process lives, since a killed process writes no rundown. The
// stream itself names only what is compiled during it, never the framework's precompiled methods.
func (s *liveSource) takeRundowns() {
	t := s.target
	precompiled := map[event.Address]bool{}
	listAll := t.command == nil
	names := func(e event.Event) {
		wanted := false
		switch e := e.(type) {
		case *clr.Method:
			wanted = listAll || !e.Jitted && !precompiled[e.Start]
			if !e.Jitted {
				precompiled[e.Start] = true
			}
		case *clr.ILMap, *clr.Module, *clr.Runtime:
			wanted = listAll
		}
		if wanted {
			e.Head().Time = 0 // the rundown has a clock of its own, and pass moves this up to now
			s.pass(e)
		}
	}
	// A program soon stops reaching new code, so the rundowns grow rare.
	wait := firstRundown
	if listAll {
		wait = 0
	}
	for ; pause(t.open, wait) && !t.stopping.Load(); wait = max(firstRundown, 4*wait) {
		// A failure usually means that the process is ending, which its stream reports.
		if t.rundown(names) == nil {
			listAll = false
		}
	}
}

// pause waits, and reports whether ctx lasted.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// rundown opens a session only to stop it, which is the one way to get a rundown over EventPipe.
func (t *target) rundown(sink event.Sink) error {
	t.otherSession.Lock()
	defer t.otherSession.Unlock()
	return t.briefSession(0, true, diagipc.Provider{Name: clr.RundownProvider.String(), Keywords: clr.KeywordLoader, Level: clr.LevelInformational}, sink)
}
