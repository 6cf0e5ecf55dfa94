// Package pipecapture records running .NET processes over EventPipe, one stream for each.
package pipecapture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"sync"
	"time"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/record"
	"leaktrace/internal/source/dotnet/eventpipe"
)

type recorder struct {
	plan record.Plan
	host record.Host
	// beside is set if another source records the same processes, and so .NET is only an extra.
	beside *Companion
	// end stops the recording from within.
	end     context.CancelCauseFunc
	streams sync.WaitGroup

	mu       sync.Mutex
	targets  map[event.PID]*target
	traced   int
	draining bool
	failure  error
}

// New checks the plan and starts nothing.
func New(plan record.Plan) (record.Capture, error) {
	if plan.Allocations.AtLaunchOnly() && len(plan.Command) == 0 {
		return nil, fmt.Errorf("%s allocations must be switched on before the runtime starts: launch the program with `leaktrace record -- COMMAND`, or use --allocations sampled", plan.Allocations)
	}
	return &recorder{plan: plan, targets: map[event.PID]*target{}}, nil
}

// Companion is a source that records programs of any kind.
type Companion struct {
	Launch  func(*exec.Cmd) error
	Follows func(event.PID) bool
}

// Beside records those of a companion's processes that run .NET, and does not mind if none does. Unless it launches, it runs until its context ends.
func Beside(plan record.Plan, companion Companion) (record.Capture, error) {
	capture, err := New(plan)
	if err == nil {
		capture.(*recorder).beside = &companion
	}
	return capture, err
}

func (r *recorder) Run(ctx context.Context, host record.Host) (outcome record.Outcome, err error) {
	r.host = host
	ctx, r.end = context.WithCancelCause(ctx)
	defer r.end(nil)
	switch {
	case len(r.plan.Command) > 0:
		outcome, err = r.launch(ctx)
	case r.beside != nil:
		err = r.accompany(ctx)
	case r.plan.PID != 0:
		err = r.attachToPID(ctx)
	default:
		err = r.watch(ctx)
	}
	return outcome, errors.Join(err, r.failure)
}

func (r *recorder) Snapshot(ctx context.Context) (longest time.Duration, err error) {
	targets := r.current()
	if len(targets) == 0 {
		return 0, record.ErrNoHeap
	}
	for _, t := range targets {
		paused, snapshotErr := t.snapshot(ctx)
		longest = max(longest, paused)
		err = errors.Join(err, snapshotErr)
	}
	return longest, err
}

func (r *recorder) current() []*target {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.targets))
}

func (r *recorder) tracedAny() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.traced > 0
}

// follow feeds t's stream to the host, in the background, until the process exits or ctx ends.
func (r *recorder) follow(ctx context.Context, t *target) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draining {
		t.close()
		return
	}
	r.targets[t.runtime.PID] = t
	r.traced++
	r.streams.Go(func() {
		err := r.consume(ctx, t)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.targets, t.runtime.PID)
		if err != nil && r.failure == nil {
			r.failure = err
			r.end(err)
		}
	})
}

func (r *recorder) consume(ctx context.Context, t *target) error {
	var stopper sync.WaitGroup
	defer stopper.Wait()
	defer t.close()
	stopper.Go(func() {
		select {
		case <-t.open.Done():
		case <-ctx.Done():
			r.stop(t, errors.Is(context.Cause(ctx), record.ErrHurry))
		}
	})
	stream, err := eventpipe.NewLiveStream(t.session, t.runtime.PID)
	if err != nil {
		r.host.Warn(fmt.Sprintf("%s ended before its runtime had sent any events", t))
		return nil // the other targets go on
	}
	t.stream.Store(stream)
	source := &liveSource{target: t, Stream: stream, dropAllocations: r.plan.Allocations == record.Off}
	if err := r.host.Consume(context.WithoutCancel(ctx), source, correlate.Scope{}); err != nil {
		return err
	}
	if source.exited && r.plan.SnapshotAtStop && !t.tookLastSnapshot.Load() {
		r.host.Warn(fmt.Sprintf("%s exited before the recording stopped, so there is no snapshot at the stop: stop earlier with --duration or Ctrl-C, or use --snapshot-every", t))
	}
	return nil
}

// drain stops every stream and waits until the host has had all of it.
func (r *recorder) drain() {
	r.mu.Lock()
	r.draining = true
	r.mu.Unlock()
	r.end(nil)
	r.streams.Wait()
}
