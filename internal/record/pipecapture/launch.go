package pipecapture

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"leaktrace/internal/record"
	"leaktrace/internal/source/dotnet/diagipc"
)

// launch records every .NET process that the command is or starts, from before its first instruction.
func (r *recorder) launch(ctx context.Context) (record.Outcome, error) {
	keeper, err := startKeeper()
	if err != nil {
		return record.Outcome{}, err
	}
	defer keeper.handOver(r.host.Warn)
	for _, setting := range diagipc.OtherSuspenders() {
		r.host.Warn(setting + " is set, so a .NET program also waits until that tool resumes it: start the tool, or unset the variable")
	}
	start := (*exec.Cmd).Start
	if r.beside != nil {
		start = r.beside.Launch
	}
	command, err := startCommand(r.plan, diagipc.PortVariable(keeper.address), start)
	if err != nil {
		keeper.watch(0)
		return record.Outcome{}, err
	}
	keeper.watch(command.pid)
	// A runtime that gets there first keeps trying to connect.
	port, err := diagipc.Listen(keeper.address, func(runtime *diagipc.Runtime) { r.welcome(ctx, runtime, command) })
	if err != nil {
		return record.Outcome{}, err
	}
	defer port.Close()

	exited, err := r.await(ctx, command)
	if exited {
		r.warnOfSurvivors()
	}
	interrupted := errors.Is(context.Cause(ctx), record.ErrInterrupted)
	r.drain()
	switch {
	case exited:
		return record.Outcome{ExitCode: command.status}, err
	case interrupted:
		// Only now, since a process that dies of Ctrl-C writes no rundown.
		command.interrupt()
	}
	if diagipc.Alive(command.pid) {
		r.host.Warn(fmt.Sprintf("%s is still running, as process %d", command, command.pid))
	}
	return record.Outcome{}, err
}

// await returns when the command exits or ctx ends. A runtime may be slow to appear, so its absence is only a warning until then.
func (r *recorder) await(ctx context.Context, command *command) (exited bool, err error) {
	satisfied := func() bool { return r.beside != nil || r.tracedAny() }
	overdue := time.After(runtimeStart)
	for {
		select {
		case <-command.exited:
			if !satisfied() {
				err = fmt.Errorf("%s exited with status %d and gave nothing to record: %w", command, command.status, r.whyNothing(command))
			}
			return true, err
		case <-ctx.Done():
			if !satisfied() {
				err = fmt.Errorf("%s gave nothing to record: %w", command, r.whyNothing(command))
			}
			return false, err
		case <-overdue:
			if !satisfied() && !command.usedSDK.Load() {
				r.host.Warn(fmt.Sprintf("%s has started no .NET program yet; waiting for it to start one", command))
			}
		}
	}
}

func (r *recorder) whyNothing(command *command) error {
	if command.usedSDK.Load() {
		return errors.New("only the .NET SDK ran, and it started no program")
	}
	return fmt.Errorf("it is %w. If it did start one, %w", errNotDotnet, errPortLost)
}

var errPortLost = errors.New("something replaced DOTNET_DiagnosticPorts, through which leaktrace reaches it: " +
	"add to that variable instead, after a semicolon, or attach with --pid")

func (r *recorder) warnOfSurvivors() {
	for _, t := range r.current() {
		if diagipc.Alive(t.runtime.PID) {
			r.host.Warn(fmt.Sprintf("the command has exited, so the recording ends although %s is still running", t))
		}
	}
}

// welcome traces a runtime that waits at the port, if it is wanted, and lets it run in any case.
func (r *recorder) welcome(ctx context.Context, runtime *diagipc.Runtime, command *command) {
	if err := r.traceSuspended(ctx, runtime, command); err != nil && ctx.Err() == nil && diagipc.Alive(runtime.PID) {
		r.host.Warn(fmt.Sprintf("cannot trace process %d: %v", runtime.PID, err))
	}
	resume(runtime)
}

func (r *recorder) traceSuspended(ctx context.Context, runtime *diagipc.Runtime, command *command) error {
	if IsSDK(CommandLineOf(runtime.PID)) {
		command.usedSDK.Store(true)
		return nil
	}
	t, err := r.startTracing(ctx, runtime)
	if err != nil {
		return err
	}
	t.command = command
	r.follow(ctx, t)
	return nil
}

// resume tries again after a broken connection, since nothing else would let the process run.
func resume(runtime *diagipc.Runtime) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	for {
		if err := runtime.Resume(ctx); err == nil || errors.Is(err, diagipc.ErrNoRuntime) || !pause(ctx, pollInterval) {
			return
		}
	}
}
