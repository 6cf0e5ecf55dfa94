package pipecapture

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/record"
	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/dotnet/eventpipe"
)

// liveSource adds to a target's stream what only a live recording knows: the
// process's name from the start, the names of its code, and its exit.
type liveSource struct {
	*eventpipe.Stream
	target *target
	// recording ends when the recording does.
	recording context.Context
	// compiled is set when the program reaches new code.
	compiled          atomic.Bool
	dropAllocations   bool
	exited, truncated bool

	// mu lets the stream and the rundowns take turns at sink.
	mu   sync.Mutex
	sink event.Sink
	now  event.Time
}

// PID is the process as this machine knows it.
func (s *liveSource) PID() event.PID { return s.target.runtime.PID }

func (s *liveSource) Read(ctx context.Context, sink event.Sink) error {
	s.sink = sink
	t := s.target
	s.pass(&event.Process{
		Header: event.Header{PID: t.runtime.PID}, Phase: event.Seen, ID: t.runtime.PID,
		Name: source.ProgramName(t.commandLine), CommandLine: t.commandLine,
	})
	s.pass(&source.Capability{
		Header: event.Header{PID: t.runtime.PID}, ManagedStacks: true, Finalizers: true,
		Everywhere: []string{resource.GCHandle.Name, resource.Timer.Name, resource.Thread.Name},
	})
	t.source.Store(s)
	var rundowns sync.WaitGroup
	rundowns.Go(s.takeRundowns)
	err := s.Stream.Read(ctx, s.filter)
	// A process that exits marks the moment in its stream. One that is killed may have been silent for long.
	var end event.Time
	if s.truncated {
		end = event.Time(time.Since(s.Info().Start))
	}
	t.close()
	rundowns.Wait()
	// A sample of threads may still be passing its events on.
	t.otherSession.Lock()
	defer t.otherSession.Unlock()
	t.source.Store(nil)
	if s.exited = err == nil && (!t.stopping.Load() || !proc.Alive(t.runtime.PID)); s.exited {
		s.pass(&event.Process{
			Header: event.Header{Time: end, PID: t.runtime.PID},
			Phase:  event.End, ID: t.runtime.PID,
			Name: source.ProgramName(t.commandLine), CommandLine: t.commandLine, ExitStatus: t.exitStatus(),
		})
	}
	return err
}

func (s *liveSource) filter(e event.Event) {
	s.target.heap.See(e)
	switch e := e.(type) {
	case *event.Loss:
		s.truncated = e.Cause == event.Truncated
		// The Ctrl-C that ends a recording also kills a program on the same terminal.
		if s.truncated && record.Interrupted(s.recording) {
			return
		}
	case *clr.Method:
		s.compiled.Store(true)
	case *event.Process:
		return // Read has said more, and sooner
	case *clr.Finalizers:
		if e.Phase == event.End {
			s.target.finalized.Store(true)
		}
	case *clr.Allocation:
		// Allocation ticks share their keyword and level with finalized objects.
		if s.dropAllocations {
			return
		}
	}
	s.pass(e)
}

func (s *liveSource) pass(e event.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	header := e.Head()
	s.now = max(s.now, header.Time)
	header.Time = s.now
	s.sink(e)
}
