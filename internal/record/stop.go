package record

import (
	"errors"
	"sync/atomic"
	"time"
)

// Causes for the end of the context given to Run, besides the passing of a duration.
var (
	// ErrInterrupted is Ctrl-C. A launched command gets it too, once tracing has stopped.
	ErrInterrupted = errors.New("interrupted")
	// ErrHurry means that the system is about to end this process, as when its console closes.
	ErrHurry = errors.New("terminating")
)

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
