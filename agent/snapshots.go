package agent

import (
	"context"
	"errors"
	"time"

	"leaktrace/internal/record"
)

// looksUnasked is true for a launched command, which is a repro. An attached process may be in production.
func (r *Recording) looksUnasked() bool {
	return len(r.Command) > 0 && !r.NoSnapshots && r.SnapshotEvery == 0 && !r.SnapshotAtStop
}

// takeSnapshot reports whether there was a heap: its turn may come while a command is still building, or as it exits.
func takeSnapshot(ctx context.Context, source record.Capture, host record.Host) (pause time.Duration, hadHeap bool) {
	began := time.Now()
	pause, err := source.Snapshot(ctx)
	if errors.Is(err, record.ErrNoHeap) {
		return pause, pause > 0
	}
	if err != nil && ctx.Err() == nil {
		host.Warn("A snapshot failed: " + err.Error())
		// It may have paused the program for all that time.
		pause = time.Since(began)
	}
	return pause, true
}

// takeUnaskedSnapshots cannot know how long the command will run, so it spaces them by its age: five in the
// first six seconds, and some thirty more in a day. A large heap is looked at less often.
func takeUnaskedSnapshots(ctx context.Context, source record.Capture, host record.Host) {
	const (
		shortest = time.Second
		ageShare = 3
		// runsPerPause is how many times longer than its last pause the command then runs undisturbed.
		runsPerPause = 8
	)
	// born is the last moment at which no target had a heap.
	born := time.Now()
	for wait := shortest; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		asked := time.Now()
		pause, hadHeap := takeSnapshot(ctx, source, host)
		if !hadHeap {
			born = asked
		}
		// The program runs on for most of the time that a request takes, so that counts towards the period.
		period := max(shortest, asked.Sub(born)/ageShare)
		wait = max(period-time.Since(asked), runsPerPause*pause)
	}
}
