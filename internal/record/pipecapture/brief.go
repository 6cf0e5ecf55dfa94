package pipecapture

import (
	"context"
	"errors"
	"time"

	"leaktrace/event"
	"leaktrace/internal/record"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/dotnet/diagipc"
	"leaktrace/internal/source/dotnet/eventpipe"
)

// briefSession traces one provider for a moment, beside the main session. The caller holds otherSession.
func (t *target) briefSession(lasting time.Duration, rundown bool, provider diagipc.Provider, sink event.Sink) error {
	const mostMiB = 256
	tracing := diagipc.Tracing{BufferMiB: min(mostMiB, bufferMiB(t.runtime.PID, false)), Rundown: rundown, Providers: []diagipc.Provider{provider}}
	session, err := t.runtime.Trace(t.open, tracing)
	if err != nil {
		return err
	}
	defer session.Close()
	defer context.AfterFunc(t.open, func() { session.Close() })()
	stopped := make(chan error, 1)
	go func() {
		record.Pause(t.open, lasting)
		err := session.Stop(t.open)
		if err != nil {
			session.Close()
		}
		stopped <- err
	}()
	stream, err := eventpipe.NewLiveStream(session, t.runtime.PID)
	if err != nil {
		return err
	}
	return errors.Join(stream.Read(t.open, sink), <-stopped)
}

// sampleThreads passes on one stack of each managed thread. The sampler suspends the runtime every millisecond, so it runs briefly.
func (s *liveSource) sampleThreads() {
	const lasting = 30 * time.Millisecond
	sampled := map[event.TID]bool{}
	// If this fails, a blocked finalizer is still found, and only its line is missing.
	_ = s.target.briefSession(lasting, false, diagipc.Provider{Name: clr.SamplerProvider.String(), Level: clr.LevelInformational}, func(e event.Event) {
		if sample, ok := e.(*clr.ThreadSample); ok && !sampled[sample.TID] {
			sampled[sample.TID], sample.Time = true, 0
			s.pass(e)
		}
	})
}
