package pipecapture

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/diagipc"
)

const (
	// runtimeStart is how long a process that has only just started may take to show its runtime.
	runtimeStart = 4 * time.Second
	pollInterval = 250 * time.Millisecond
)

// errNotDotnet completes a sentence about a process that has no diagnostics server.
var errNotDotnet = errors.New("not a .NET program, or its diagnostics are switched off (DOTNET_EnableDiagnostics=0). " +
	"This kind of recording sees only .NET 5 and later; to record any program's handles, leave out --via on Linux, or run leaktrace as administrator on Windows")

func (r *recorder) attachToPID(ctx context.Context) error {
	pid, began := r.plan.PID, time.Now()
	for {
		if !diagipc.Alive(pid) {
			return fmt.Errorf("no process has the id %d", pid)
		}
		err := r.attach(ctx, pid)
		if err == nil {
			r.streams.Wait()
			return nil
		}
		if !errors.Is(err, errNotDotnet) || time.Since(began) > runtimeStart || !pause(ctx, pollInterval) {
			return err
		}
	}
}

func (r *recorder) attach(ctx context.Context, pid event.PID) error {
	var t *target
	runtime, err := diagipc.Find(pid)
	if err == nil {
		t, err = r.startTracing(ctx, runtime)
	}
	switch {
	case errors.Is(err, diagipc.ErrNoRuntime):
		return fmt.Errorf("process %d is %w", pid, errNotDotnet)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("cannot trace process %d: %w; run leaktrace as the process's user, or as root or administrator", pid, fs.ErrPermission)
	case err != nil:
		return fmt.Errorf("cannot trace process %d: %w", pid, err)
	}
	r.follow(ctx, t)
	return nil
}

// watch attaches to the processes that the plan picks, as they appear, until ctx ends.
func (r *recorder) watch(ctx context.Context) error {
	defer r.drain()
	tried := map[event.PID]bool{}
	began, warned := time.Now(), false
	for {
		var obstacle error
		var err error
		if tried, obstacle, err = r.attachToNew(ctx, tried); err != nil {
			return err
		}
		if !warned && !r.tracedAny() && time.Since(began) > runtimeStart {
			if obstacle != nil && !r.plan.All {
				return obstacle
			}
			r.host.Warn(fmt.Sprintf("no %s is running yet; waiting for one to start", r.wanted()))
			warned = true
		}
		if pause(ctx, pollInterval) {
			continue
		}
		switch {
		case r.tracedAny():
			return nil
		case obstacle != nil && !r.plan.All:
			return obstacle
		}
		return fmt.Errorf("no %s ran during the recording", r.wanted())
	}
}

// accompany attaches to the companion's processes as their runtimes appear.
func (r *recorder) accompany(ctx context.Context) (err error) {
	defer r.drain()
	for tried := (map[event.PID]bool{}); err == nil; {
		if tried, _, err = r.attachToNew(ctx, tried); !pause(ctx, pollInterval) {
			break
		}
	}
	return err
}

func (r *recorder) picks(pid event.PID) bool {
	if r.beside != nil {
		return r.beside.Follows(pid)
	}
	return r.plan.All || HasName(pid, r.plan.Name)
}

func (r *recorder) wanted() string {
	if r.plan.All {
		return ".NET process that this user may trace"
	}
	return fmt.Sprintf(".NET process named %q", r.plan.Name)
}

// attachToNew returns the processes that need no further try, and why one that was picked could not be traced.
func (r *recorder) attachToNew(ctx context.Context, tried map[event.PID]bool) (done map[event.PID]bool, obstacle, err error) {
	pids, err := process.Pids()
	if err != nil {
		return nil, nil, fmt.Errorf("listing processes: %w", err)
	}
	done = map[event.PID]bool{}
	for _, id := range pids {
		pid := event.PID(id)
		if tried[pid] {
			done[pid] = true
			continue
		}
		if !r.picks(pid) {
			continue
		}
		switch err := r.attach(ctx, pid); {
		case err == nil:
			done[pid] = true
		case ctx.Err() != nil || !diagipc.Alive(pid):
		case errors.Is(err, errNotDotnet), errors.Is(err, fs.ErrPermission):
			obstacle = err
		default:
			r.host.Warn(err.Error())
			done[pid] = true
		}
	}
	return done, obstacle, nil
}
