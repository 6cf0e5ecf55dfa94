package pipecapture

import (
	"time"

	"leaktrace/event"
	"leaktrace/internal/proc/pace"
	"leaktrace/internal/record"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/dotnet/diagipc"
)

// shortestRundownPeriod also gives a launched program time to start.
const shortestRundownPeriod = 2 * time.Second

// takeRundowns names code while the process lives, since one that is killed, or dies of Ctrl-C, writes no rundown.
// The stream itself names only what is compiled during it, never the framework's precompiled methods.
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
		case *clr.ILMap, *clr.Module, *clr.Assembly, *clr.Runtime:
			wanted = listAll
		}
		if wanted {
			e.Head().Time = 0 // the rundown has a clock of its own, and pass moves this up to now
			s.pass(e)
		}
	}
	// Each is due when the program has reached new code, or else ever more rarely, and takes a small share of its time.
	const timeShare = 50
	began := time.Now()
	var last time.Time
	var took time.Duration
	for wait := time.Duration(0); record.Pause(t.open, wait) && !t.stopping.Load(); wait = pace.Next(record.PollInterval) {
		since := time.Since(last)
		due := s.compiled.Load() && since > max(shortestRundownPeriod, timeShare*took) || since > max(shortestRundownPeriod, 4*last.Sub(began))
		if !due || !listAll && time.Since(began) < shortestRundownPeriod {
			continue
		}
		s.compiled.Store(false)
		last = time.Now()
		// A failure usually means that the process is ending, which its stream reports.
		if t.rundown(names) == nil {
			listAll = false
		}
		took = time.Since(last)
	}
}

// rundown opens a session only to stop it, which is the one way to get a rundown over EventPipe.
func (t *target) rundown(sink event.Sink) error {
	t.otherSession.Lock()
	defer t.otherSession.Unlock()
	return t.briefSession(0, true, diagipc.Provider{Name: clr.RundownProvider.String(), Keywords: clr.KeywordLoader, Level: clr.LevelInformational}, sink)
}
