package record

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/proc/pace"
)

// Refusal words the failure of an Attach.
func Refusal(pid event.PID, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrNotDotnet):
		return fmt.Errorf("process %d is %w", pid, ErrNotDotnet)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("cannot trace process %d: %w; run leaktrace as the process's user, or as root or administrator", pid, fs.ErrPermission)
	}
	return fmt.Errorf("cannot trace process %d: %w", pid, err)
}

// followPID returns when the process has exited or ctx ends.
func followPID(ctx context.Context, pid event.PID, capture Capture) error {
	if attacher, needed := capture.(Attacher); needed {
		err := attacher.Attach(pid)
		for began := time.Now(); errors.Is(err, ErrNotDotnet) && time.Since(began) < RuntimeStart && Pause(ctx, PollInterval); {
			err = attacher.Attach(pid)
		}
		if err != nil {
			return Refusal(pid, err)
		}
	}
	for proc.Alive(pid) && Pause(ctx, pace.Next(PollInterval)) {
	}
	return nil
}

// followNew attaches to the processes that the plan picks, as they appear, until ctx ends.
func followNew(ctx context.Context, plan Plan, capture Capture, host Host) error {
	attacher, needed := capture.(Attacher)
	if !needed {
		<-ctx.Done()
		return nil
	}
	f := finder{plan: plan, attacher: attacher, host: host}
	began, warned := time.Now(), false
	for running := true; running; running = Pause(ctx, PollInterval) {
		if err := f.look(ctx); err != nil {
			return err
		}
		if f.attached || warned || time.Since(began) < RuntimeStart {
			continue
		}
		if f.obstacle != nil {
			return f.obstacle
		}
		host.Warn(fmt.Sprintf("no %s is running yet; waiting for one to start", f.wanted()))
		warned = true
	}
	switch {
	case f.attached:
		return nil
	case f.obstacle != nil:
		return f.obstacle
	}
	return fmt.Errorf("no %s ran during the recording", f.wanted())
}

// finder is the state of a search for processes by name, or for all.
type finder struct {
	plan     Plan
	attacher Attacher
	host     Host
	// settled holds the processes that need no further try.
	settled  map[event.PID]bool
	attached bool
	// obstacle is why a process with the name could not be traced at the last look.
	obstacle error
}

func (f *finder) wanted() string {
	if f.plan.All {
		return ".NET process that this user may trace"
	}
	return fmt.Sprintf("process named %q", f.plan.Name)
}

func (f *finder) look(ctx context.Context) error {
	pids, err := proc.All()
	if err != nil {
		return fmt.Errorf("listing processes: %w", err)
	}
	f.obstacle = nil
	settled := map[event.PID]bool{}
	for _, pid := range pids {
		if f.settled[pid] || (f.plan.All || proc.HasName(pid, f.plan.Name)) && f.try(ctx, pid) {
			settled[pid] = true
		}
	}
	f.settled = settled
	return nil
}

// try reports whether the process is settled. Its runtime may yet start, and its rights may yet change.
func (f *finder) try(ctx context.Context, pid event.PID) bool {
	err := Refusal(pid, f.attacher.Attach(pid))
	mayPass := errors.Is(err, ErrNotDotnet) || errors.Is(err, fs.ErrPermission)
	switch {
	case err == nil:
		f.attached = true
	case ctx.Err() != nil || !proc.Alive(pid) || mayPass && f.plan.All:
		return false
	case errors.Is(err, ErrNotDotnet):
		f.obstacle = err
		return false
	case mayPass && !f.attached:
		f.obstacle = err
		return false
	default:
		f.host.Miss(fmt.Sprintf("A process was not recorded: %v.", err))
	}
	return true
}
