package record

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// Causes for the end of the context given to Run, besides the passing of a duration.
var (
	// ErrInterrupted is Ctrl-C.
	ErrInterrupted = errors.New("interrupted")
	// ErrHurry means that the system is about to end this process, as when its console closes.
	ErrHurry = errors.New("terminating")
	// ErrHangup is the ErrHurry of a terminal that has closed.
	ErrHangup = fmt.Errorf("%w: the terminal has closed", ErrHurry)
	// ErrNoRoom means that the trace may grow no further. A launched command still runs to its end.
	ErrNoRoom = errors.New("no room for more of the trace")
)

// Pause waits, and reports whether ctx lasted.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Interrupted is true if Ctrl-C has ended ctx. It waits a moment, since a process on the same terminal may die of it first.
func Interrupted(ctx context.Context) bool {
	const signalDelay = 200 * time.Millisecond
	return !Pause(ctx, signalDelay) && errors.Is(context.Cause(ctx), ErrInterrupted)
}

var abandoning atomic.Pointer[func()]

// OnAbandon sets what Abandon does, or with nil clears it.
func OnAbandon(release func()) { abandoning.Store(&release) }

// Abandon releases what would outlive a process that is about to exit in mid-recording, and waits for that only briefly.
func Abandon() {
	const patience = 3 * time.Second
	release := abandoning.Load()
	if release == nil || *release == nil {
		return
	}
	done := make(chan struct{})
	go func() {
		(*release)()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}
