package pipecapture

import (
	"cmp"
	"context"
	"errors"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/dotnet/diagipc"
	"leaktrace/internal/source/dotnet/eventpipe"
)

var errIgnored = errors.New("its runtime ignored the request")

// TriggerSnapshot forces the collection during which the runtime writes its heap to the session of StartSession.
// It returns how long the program was paused, and errs on the long side.
func TriggerSnapshot(ctx context.Context, runtime *diagipc.Runtime) (time.Duration, error) {
	trigger, err := runtime.Trace(ctx, diagipc.Tracing{BufferMiB: 16, Providers: []diagipc.Provider{
		{Name: clr.RuntimeProvider.String(), Keywords: clr.KeywordCollect | clr.KeywordGC, Level: clr.LevelInformational},
	}})
	if err != nil {
		return 0, err
	}
	defer trigger.Close()
	// The session is stopped even if ctx has ended: left open, it would force further collections.
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), commandTimeout, errFrozen)
	defer cancel()
	defer context.AfterFunc(ctx, func() { trigger.Close() })()
	var forced forcedCollections
	read := make(chan error, 1)
	go func() {
		stream, err := eventpipe.NewLiveStream(trigger, runtime.PID)
		if err == nil {
			err = stream.Read(ctx, forced.see)
		}
		read <- err
	}()
	stopping := time.Now()
	if err := trigger.Stop(ctx); err != nil {
		return 0, err
	}
	stopTime := time.Since(stopping)
	if err := <-read; forced.paused == 0 {
		return 0, cmp.Or(context.Cause(ctx), errors.Join(errIgnored, err))
	}
	// .NET 6 to 9 collect once more as the session stops, too late for it to see.
	return forced.paused + min(forced.paused, stopTime), nil
}

// forcedCollections sums the pauses of the full, blocking collections that were asked for.
type forcedCollections struct {
	running *event.GC
	paused  time.Duration
}

func (f *forcedCollections) see(e event.Event) {
	const oldest, induced = 2, 1
	switch gc, ok := e.(*event.GC); {
	case !ok:
	case gc.Phase == event.Start && gc.Generation == oldest && gc.Reason == induced && !gc.Background:
		f.running = new(*gc)
	case gc.Phase == event.End && f.running != nil && gc.Number == f.running.Number:
		f.paused += time.Duration(gc.Time - f.running.Time)
	}
}
