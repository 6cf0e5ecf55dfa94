package pipecapture

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/record"
	"leaktrace/internal/source/dotnet/diagipc"
)

// launch is the port at which every .NET process that a command is or starts waits, before its first instruction.
type launch struct {
	keeper  *keeper
	port    *diagipc.Port
	command *record.Command
	// user is the account that the command began as.
	user    string
	usedSDK atomic.Bool
	overdue *time.Timer
}

// Launch implements record.Capture.
func (r *Recorder) Launch(command *record.Command) error {
	if err := r.LaunchWith(command, (*exec.Cmd).Start); err != nil {
		return err
	}
	// A runtime may be slow to appear, so its absence is only a warning until the end.
	r.launch.overdue = time.AfterFunc(record.RuntimeStart, func() {
		if !r.tracedAny() && !r.launch.usedSDK.Load() {
			r.host.Warn(fmt.Sprintf("%s has started no .NET program yet; waiting for it to start one", command))
		}
	})
	return nil
}

// LaunchWith is Launch for a command that start also has recorded in another way.
func (r *Recorder) LaunchWith(command *record.Command, start func(*exec.Cmd) error) error {
	l := r.launch
	for _, setting := range diagipc.OtherSuspenders() {
		r.host.Warn(setting + " is set, so a .NET program also waits until that tool resumes it: start the tool, or unset the variable")
	}
	command.Cmd.Env = append(command.Cmd.Environ(), diagipc.PortVariable(l.keeper.address))
	if err := start(command.Cmd); err != nil {
		return err
	}
	l.command, l.user = command, proc.User(command.PID())
	l.keeper.watch(command.PID())
	// A runtime that gets there first keeps trying to connect.
	var err error
	if l.port, err = diagipc.Listen(l.keeper.address, r.onConnect); err != nil {
		r.fail(err)
	}
	return nil
}

// LiveChildren implements record.Capture.
func (r *Recorder) LiveChildren() []event.PID {
	pids := r.launch.keeper.children()
	for _, t := range r.current() {
		pids = append(pids, t.runtime.PID)
	}
	slices.Sort(pids)
	return slices.Compact(slices.DeleteFunc(pids, func(pid event.PID) bool { return !r.isOurs(pid) }))
}

// isOurs keeps another user from getting a process of theirs into the trace, since anyone can reach the port.
func (r *Recorder) isOurs(pid event.PID) bool {
	return r.Follows != nil && r.Follows(pid) || proc.Descends(pid, event.PID(os.Getpid())) || r.runsAsOurUser(pid)
}

func (r *Recorder) runsAsOurUser(pid event.PID) bool {
	user := proc.User(pid)
	return user != "" && (user == proc.User(event.PID(os.Getpid())) || user == r.launch.user)
}

// onConnect traces a runtime that waits at the port, if it is wanted, and lets it run in any case.
func (r *Recorder) onConnect(runtime *diagipc.Runtime) {
	defer resume(runtime)
	pid := runtime.PID
	switch {
	case proc.IsSDK(proc.CommandLine(pid)):
		r.launch.usedSDK.Store(true)
	case !r.isOurs(pid):
		r.host.Miss(fmt.Sprintf("Process %d was not recorded, since it is another user's and has no parent among the command's processes. Use --user.", pid))
	default:
		t, err := r.startTracing(runtime)
		if err == nil {
			t.command = r.launch.command
			r.follow(t)
		} else if r.ctx.Err() == nil && proc.Alive(pid) {
			r.host.Miss(fmt.Sprintf("A .NET program was not recorded: %v.", record.Refusal(pid, err)))
		}
	}
}

// resume tries again after a broken connection, since nothing else would let the process run.
func resume(runtime *diagipc.Runtime) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	for {
		if err := runtime.Resume(ctx); err == nil || errors.Is(err, diagipc.ErrNoRuntime) || !record.Pause(ctx, record.PollInterval) {
			return
		}
	}
}

var errPortLost = errors.New("something replaced DOTNET_DiagnosticPorts, through which leaktrace reaches it: " +
	"add to that variable instead, after a semicolon, or attach with --pid")

// endLaunch closes the port, and explains a command that gave no runtime to trace.
func (r *Recorder) endLaunch() error {
	const onlySDK = "the .NET SDK itself is not recorded, and it started no .NET program. To record a program that it builds, run that, or `dotnet run` or `dotnet test`"
	l := r.launch
	if l.overdue != nil {
		l.overdue.Stop()
	}
	if l.port != nil {
		l.port.Close()
	}
	l.keeper.handOver()
	switch alone := r.Follows == nil; {
	case l.command == nil || r.tracedAny():
	case l.usedSDK.Load() && alone:
		return fmt.Errorf("%s gave nothing to record: %s", l.command, onlySDK)
	case l.usedSDK.Load():
		r.host.Miss("The build was not checked: " + onlySDK + ".")
	case alone:
		return fmt.Errorf("%s gave nothing to record: it is %w. If it did start one, %w", l.command, record.ErrNotDotnet, errPortLost)
	}
	return nil
}
