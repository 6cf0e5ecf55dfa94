package etwcapture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"

	"leaktrace/correlate"
	"leaktrace/etw"
	"leaktrace/event"
	"leaktrace/internal/record"
	"leaktrace/internal/record/helper"
	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/clr"
)

// ErrNotElevated means that Windows refused this user a kernel trace session.
var ErrNotElevated = errors.New(`tracing kernel handles needs administrator rights: open the terminal with "Run as administrator"`)

// hurriedStop is the session's share of the five seconds that Windows allows when the console closes.
const hurriedStop = 1500 * time.Millisecond

type recording struct {
	plan record.Plan
	host record.Host
	// ctx lasts as long as the recording.
	ctx     context.Context
	session atomic.Pointer[etw.Session]
	// target keeps the id of a --pid process from being reused.
	target   windows.Handle
	guard    *helper.Helper
	consumed chan error
}

// New returns a Capture that starts nothing until it is run.
func New(plan record.Plan) (record.Capture, error) {
	if strings.ContainsAny(plan.Name, `\/:;`) {
		return nil, fmt.Errorf("%q is not a process name; give one executable's name without its folder, such as orders.exe", plan.Name)
	}
	return &recording{plan: plan, consumed: make(chan error, 1)}, nil
}

func (r *recording) scope() correlate.Scope {
	scope := correlate.Scope{PID: r.plan.PID, Name: r.plan.Name, Types: r.plan.Types, Tracer: event.PID(os.Getpid())}
	if len(r.plan.Command) > 0 {
		scope.ChildrenOf = scope.Tracer
	}
	return scope
}

// StopSessions stops the sessions of an agent that was killed. They would go on walking stacks for the whole machine.
var StopSessions = helper.Job{Name: "stop-sessions", Awaited: true, Do: func(_ string, agent io.Reader) {
	if farewell, _ := io.ReadAll(agent); len(farewell) == 0 {
		etw.StopAbandoned()
	}
}}

func (r *recording) Start(ctx context.Context, host record.Host, end context.CancelCauseFunc) (err error) {
	r.ctx, r.host = ctx, host
	if err := r.openTarget(); err != nil {
		return err
	}
	// It starts first, so that its start-up is not recorded.
	if r.guard, err = helper.Start(StopSessions, ""); err != nil {
		return fmt.Errorf("starting the process that stops the session if leaktrace is killed: %w", err)
	}
	scope := r.scope()
	session, err := r.start(scope, host)
	if err != nil {
		r.release()
		return err
	}
	r.session.Store(session)
	record.OnAbandon(session.Abandon)
	stream := &liveSource{Source: session, missed: session.Missed(), allocations: r.plan.Allocations != record.Off, reading: make(chan struct{})}
	go func() {
		err := host.Consume(context.WithoutCancel(ctx), stream, scope)
		r.consumed <- err
		end(err)
	}()
	select {
	case <-stream.reading:
		return nil
	case err := <-r.consumed:
		defer r.release()
		return errors.Join(err, session.Stop(context.Background()))
	}
}

func (r *recording) openTarget() (err error) {
	if r.plan.PID == 0 {
		return nil
	}
	// An administrator needs this to open another account's service.
	_ = winio.EnableProcessPrivileges([]string{"SeDebugPrivilege"})
	r.target, err = windows.OpenProcess(windows.SYNCHRONIZE|windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(r.plan.PID))
	switch {
	case errors.Is(err, windows.ERROR_ACCESS_DENIED) && !windows.GetCurrentProcessToken().IsElevated():
		return ErrNotElevated
	case err != nil:
		return fmt.Errorf("cannot watch process %d (%w); record it with --name", r.plan.PID, err)
	}
	return nil
}

func (r *recording) release() {
	record.OnAbandon(nil)
	fmt.Fprintln(r.guard.Input, "stopped")
	r.guard.Input.Close()
	go r.guard.Wait()
	if r.target != 0 {
		_ = windows.CloseHandle(r.target)
	}
}

func (r *recording) Launch(command *record.Command) error { return command.Cmd.Start() }

func (r *recording) LiveChildren() []event.PID { return r.session.Load().DescendantPIDs() }

func (r *recording) Stop() error {
	defer r.release()
	err := r.stop(r.ctx, r.host)
	return errors.Join(<-r.consumed, err)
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

func (r *recording) stop(ctx context.Context, host record.Host) error {
	session := r.session.Load()
	hurry := errors.Is(context.Cause(ctx), record.ErrHurry)
	exited := errors.Is(context.Cause(ctx), record.ErrExited)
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

func (r *recording) Heaps() (map[event.PID]clr.HeapSize, error) {
	session := r.session.Load()
	if session == nil {
		return nil, fmt.Errorf("the recording has not begun yet: %w", record.ErrNoHeap)
	}
	return session.Heaps()
}

func (r *recording) Snapshot(ctx context.Context, pid event.PID) (time.Duration, error) {
	return r.session.Load().SnapshotOf(ctx, pid)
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
	sink(&source.Capability{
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
