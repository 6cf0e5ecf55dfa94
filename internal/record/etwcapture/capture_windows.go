package etwcapture

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/windows"

	"leaktrace/correlate"
	"leaktrace/etw"
	"leaktrace/event"
	"leaktrace/internal/record"
	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/clr"
)

// ErrNotElevated means that Windows refused this user a kernel trace session.
var ErrNotElevated = errors.New(`tracing kernel handles needs administrator rights: open the terminal with "Run as administrator"`)

// hurriedStop is the session's share of the five seconds that Windows allows when the console closes.
const hurriedStop = 1500 * time.Millisecond

type recording struct {
	plan    record.Plan
	session atomic.Pointer[etw.Session]
}

// New returns a Capture that starts nothing until it is run.
func New(plan record.Plan) (record.Capture, error) {
	if strings.ContainsAny(plan.Name, `\/:;`) {
		return nil, fmt.Errorf("%q is not a process name; give one executable's name without its folder, such as orders.exe", plan.Name)
	}
	return &recording{plan: plan}, nil
}

func (r *recording) scope() correlate.Scope {
	scope := correlate.Scope{PID: r.plan.PID, Name: r.plan.Name, Types: r.plan.Types, Tracer: event.PID(os.Getpid())}
	if len(r.plan.Command) > 0 {
		scope.ChildrenOf = scope.Tracer
	}
	return scope
}

func (r *recording) Run(ctx context.Context, host record.Host) (record.Outcome, error) {
	t, err := findTarget(r.plan)
	if err != nil {
		return record.Outcome{}, err
	}
	defer t.release()
	scope := r.scope()
	session, err := r.start(scope, host)
	if err != nil {
		return record.Outcome{}, err
	}
	r.session.Store(session)
	record.OnAbandon(session.Abandon)
	defer record.OnAbandon(nil)
	stream := &liveSource{Source: session, missed: session.Missed(), allocations: r.plan.Allocations != record.Off, reading: make(chan struct{})}
	var consumeErr error
	consumed := make(chan struct{})
	go func() {
		defer close(consumed)
		consumeErr = host.Consume(context.WithoutCancel(ctx), stream, scope)
	}()

	// The command starts only once there is a trace to record it in.
	select {
	case <-stream.reading:
		err = t.start()
	case <-consumed:
		err = consumeErr
	}
	if err != nil {
		err = errors.Join(err, session.Stop(context.Background()))
		<-consumed
		return record.Outcome{}, err
	}
	var outcome record.Outcome
	exited := false
	select {
	case outcome.ExitCode = <-t.exit:
		exited = true
		t.outlast(ctx, session, consumed, host)
	case <-ctx.Done():
	case <-consumed:
	}
	err = r.stop(ctx, host, exited)
	<-consumed
	if !exited {
		t.leave(context.Cause(ctx), host)
	}
	return outcome, errors.Join(consumeErr, err)
}

func (r *recording) start(scope correlate.Scope, host record.Host) (*etw.Session, error) {
	detail := r.plan.Allocations
	session, err := etw.Start(etw.Options{
		PID: scope.PID, Name: scope.Name, ChildrenOf: scope.ChildrenOf, Types: scope.Types,
		EveryAllocation: detail == record.Exact, AdaptiveAllocation: detail == record.Adaptive,
	})
	if errors.Is(err, fs.ErrPermission) && !windows.GetCurrentProcessToken().IsElevated() {
		return nil, ErrNotElevated
	} else if err != nil {
		return nil, err
	}
	if session.Reclaimed() {
		host.Warn("Stopped a trace session that an earlier leaktrace had left running.")
	}
	if detail.AtLaunchOnly() && scope.ChildrenOf == 0 {
		host.Warn("Exact and adaptive allocations come only from .NET processes that start during the recording; those already running are sampled.")
	}
	return session, nil
}

func (r *recording) stop(ctx context.Context, host record.Host, exited bool) error {
	session := r.session.Load()
	hurry := errors.Is(context.Cause(ctx), record.ErrHurry)
	ctx = context.WithoutCancel(ctx)
	if hurry {
		ctx, cancel := context.WithTimeout(ctx, hurriedStop)
		defer cancel()
		return session.Stop(ctx)
	}
	switch {
	case !r.plan.SnapshotAtStop:
	case exited:
		host.Warn("The target exited before the recording stopped, so there is no snapshot at the stop: stop earlier with --duration or Ctrl-C, or use --snapshot-every.")
	default:
		if err := session.Snapshot(ctx); err != nil {
			host.Warn(fmt.Sprintf("No snapshot at the stop: %v.", err))
		}
	}
	if err := session.ListManagedCode(ctx); err != nil {
		host.Warn(fmt.Sprintf("Some .NET frames may lack names: %v.", err))
	}
	return session.Stop(ctx)
}

func (r *recording) Snapshot(ctx context.Context) (time.Duration, error) {
	session := r.session.Load()
	if session == nil {
		return 0, fmt.Errorf("the recording has not begun yet: %w", record.ErrNoHeap)
	}
	return session.TimedSnapshot(ctx)
}

// liveSource is the session as the host reads it.
type liveSource struct {
	event.Source
	// allocations is false to drop the samples that the runtime sends along with the events that are needed.
	allocations bool
	missed      map[string]string
	// reading is closed when Read begins.
	reading chan struct{}
}

func (s *liveSource) Read(ctx context.Context, sink event.Sink) error {
	close(s.reading)
	seen := func(names ...string) []string {
		return slices.DeleteFunc(names, func(name string) bool { return s.missed[name] != "" })
	}
	sink(&source.Sight{
		Everywhere: seen(resource.Handle.Name, resource.Thread.Name, resource.GDI.Name, resource.User.Name),
		Managed:    seen(resource.GCHandle.Name, resource.Timer.Name), Finalizers: true, Missed: s.missed,
	})
	if s.allocations {
		return s.Source.Read(ctx, sink)
	}
	return s.Source.Read(ctx, func(e event.Event) {
		if _, ok := e.(*clr.Allocation); !ok {
			sink(e)
		}
	})
}
