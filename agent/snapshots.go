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
func takeSnapshot(ctx context.Context, source record.Capture, s *store) bool {
	err := source.Snapshot(ctx)
	if errors.Is(err, record.ErrNoHeap) {
		return false
	} else if err != nil && ctx.Err() == nil {
		s.Warn("A snapshot failed: " + err.Error())
	}
	return true
}

// takeUnaskedSnapshots cannot know how long the command will run, so it spaces them by its age: five in the
// first seven seconds, and some thirty more in a day. A large heap is looked at less often.
func takeUnaskedSnapshots(ctx context.Context, source record.Capture, s *store) {
	const (
		shortest = time.Second
		ageShare = 3
		// runsPerPause is how many times longer than a snapshot took the command then runs undisturbed.
		runsPerPause = 8
	)
	var age time.Duration
	for wait := shortest; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		began := time.Now()
		if !takeSnapshot(ctx, source, s) {
			age = 0
		}
		age += wait
		wait = max(shortest, age/ageShare, runsPerPause*time.Since(began))
	}
}
