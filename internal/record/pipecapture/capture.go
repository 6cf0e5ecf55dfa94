// Package pipecapture records running .NET processes over EventPipe, one stream for each.
package pipecapture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/record"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/dotnet/diagipc"
	"leaktrace/internal/source/dotnet/eventpipe"
)

// Recorder is a record.Capture and a record.Attacher.
type Recorder struct {
	// Follows is set if another source records the processes for which it is true. .NET is then only an extra.
	Follows func(event.PID) bool

	plan record.Plan
	host record.Host
	// ctx lasts as long as the recording, and end stops that from within.
	ctx     context.Context
	end     context.CancelCauseFunc
	launch  *launch
	streams sync.WaitGroup

	mu       sync.Mutex
	targets  map[event.PID]*target
	traced   int
	draining bool
	failure  error
}

// New checks the plan and starts nothing.
func New(plan record.Plan) (*Recorder, error) {
	if plan.Allocations.AtLaunchOnly() && len(plan.Command) == 0 {
		return nil, fmt.Errorf("%s allocations must be switched on before the runtime starts: launch the program with `leaktrace record -- COMMAND`, or use --allocations sampled", plan.Allocations)
	}
	return &Recorder{plan: plan, targets: map[event.PID]*target{}}, nil
}

// Start implements record.Capture.
func (r *Recorder) Start(ctx context.Context, host record.Host, end context.CancelCauseFunc) error {
	r.ctx, r.host, r.end = ctx, host, end
	if len(r.plan.Command) == 0 {
		return nil
	}
	keeper, err := startKeeper()
	if err == nil {
		r.launch = &launch{keeper: keeper}
	}
	return err
}

// Attach implements record.Attacher.
func (r *Recorder) Attach(pid event.PID) error {
	var t *target
	runtime, err := diagipc.Find(pid)
	if err == nil {
		t, err = r.startTracing(runtime)
	}
	if errors.Is(err, diagipc.ErrNoRuntime) {
		return record.ErrNotDotnet
	} else if err != nil {
		return err
	}
	r.follow(t)
	return nil
}

// Stop implements record.Capture.
func (r *Recorder) Stop() (err error) {
	r.mu.Lock()
	r.draining = true
	r.mu.Unlock()
	r.streams.Wait()
	if r.launch != nil {
		err = r.endLaunch()
	}
	return errors.Join(err, r.failure)
}

// Heaps implements record.Capture.
func (r *Recorder) Heaps() (map[event.PID]clr.HeapSize, error) {
	heaps := map[event.PID]clr.HeapSize{}
	for _, t := range r.current() {
		heaps[t.runtime.PID] = t.heap.Size()
	}
	return heaps, nil
}

// Snapshot implements record.Capture.
func (r *Recorder) Snapshot(ctx context.Context, pid event.PID) (time.Duration, error) {
	r.mu.Lock()
	t := r.targets[pid]
	r.mu.Unlock()
	if t == nil {
		return 0, record.ErrNoHeap
	}
	return t.snapshot(ctx)
}

func (r *Recorder) current() []*target {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.targets))
}

func (r *Recorder) tracedAny() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.traced > 0
}

// fail ends the recording, and keeps the first cause.
func (r *Recorder) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure == nil {
		r.failure = err
		r.end(err)
	}
}

// follow feeds t's stream to the host, in the background, until the process exits or the recording ends.
func (r *Recorder) follow(t *target) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draining {
		t.close()
		return
	}
	r.targets[t.runtime.PID] = t
	r.traced++
	r.streams.Go(func() {
		if err := r.consume(t); err != nil {
			r.fail(err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.targets, t.runtime.PID)
	})
}

func (r *Recorder) consume(t *target) error {
	var stopper sync.WaitGroup
	defer stopper.Wait()
	defer t.close()
	stopper.Go(func() {
		select {
		case <-t.open.Done():
		case <-r.ctx.Done():
			r.stop(t, errors.Is(context.Cause(r.ctx), record.ErrHurry))
		}
	})
	stream, err := eventpipe.NewLiveStream(t.session, t.runtime.PID)
	if err != nil {
		r.host.Warn(fmt.Sprintf("%s ended before its runtime had sent any events", t))
		return nil // the other targets go on
	}
	t.stream.Store(stream)
	source := &liveSource{target: t, Stream: stream, recording: r.ctx, dropAllocations: r.plan.Allocations == record.Off}
	if err := r.host.Consume(context.WithoutCancel(r.ctx), source, correlate.Scope{}); err != nil {
		return err
	}
	if source.exited && r.plan.SnapshotAtStop && !t.tookLastSnapshot.Load() {
		r.host.Warn(fmt.Sprintf("%s exited before the recording stopped, so there is no snapshot at the stop: stop earlier with --duration or Ctrl-C, or use --snapshot-every", t))
	}
	return nil
}
