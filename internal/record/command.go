package record

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/record/helper"
)

// Command is the launched program. It shares this process's terminal and process group, as it would under time or strace.
type Command struct {
	// Cmd is for a Capture to adjust and start.
	Cmd  *exec.Cmd
	name string
	// readsTerminal is true if it would take what the user types at the shell, were it left running.
	readsTerminal bool
	// ignoresInterrupt is true if it ignores Ctrl-C, so that it lives until the snapshot at the stop.
	ignoresInterrupt bool
	// began is by the clock of proc.Started, and beganAt is the same moment.
	began   time.Duration
	beganAt time.Time
	// status is set before exited is closed.
	exited chan struct{}
	status int
	// endedAlone is true if it exited with no signal from the user.
	endedAlone bool
	signalled  error
}

func newCommand(plan *Plan) (*Command, error) {
	program := plan.Command[0]
	if _, err := exec.LookPath(program); errors.Is(err, exec.ErrDot) {
		return nil, fmt.Errorf("to run the %s in the current folder, write .%c%[1]s", program, filepath.Separator)
	} else if err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}
	c := &Command{Cmd: exec.Command(program, plan.Command[1:]...), name: filepath.Base(program), exited: make(chan struct{})}
	c.Cmd.Stdin, c.Cmd.Stdout, c.Cmd.Stderr = plan.Stdin, plan.Stdout, plan.Stderr
	// A child that inherited the output must not hide the command's exit.
	c.Cmd.WaitDelay = time.Second
	if input, isFile := plan.Stdin.(*os.File); isFile {
		c.readsTerminal = term.IsTerminal(int(input.Fd()))
	}
	return c, c.configure(plan)
}

// running counts the commands that this process has launched and that have not exited.
var running atomic.Int32

// CommandHasTerminal is true while the keyboard's signals are meant for a launched command too.
func CommandHasTerminal() bool { return running.Load() > 0 && inForeground() }

// start gives the command a thread for its whole life. A parent-death signal comes when the thread that
// forked ends, and whatever a Capture attaches to that thread must not pass to another child.
func (c *Command) start(capture Capture) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		running.Add(1)
		defer running.Add(-1)
		if err := capture.Launch(c); err != nil {
			started <- fmt.Errorf("cannot start the command: %w", err)
			return
		}
		c.began, c.beganAt = proc.Started(c.PID()), time.Now()
		started <- nil
		_ = c.Cmd.Wait() // the state says how it ended
		c.status = exitStatus(c.Cmd.ProcessState)
		close(c.exited)
	}()
	return <-started
}

func (c *Command) String() string { return c.name }

// PID is known once Cmd has been started.
func (c *Command) PID() event.PID { return event.PID(c.Cmd.Process.Pid) }

// Status waits up to patience for the command's exit, and returns 0 if that does not come.
func (c *Command) Status(patience time.Duration) (status int, exited bool) {
	select {
	case <-c.exited:
		return c.status, true
	case <-time.After(patience):
		return 0, false
	}
}

// relay passes on the signal that ended the recording, if one did, and gives the command a moment to print its last words.
func (c *Command) relay(cause error) {
	const moment = 3 * time.Second
	bySignal := errors.Is(cause, ErrInterrupted) || errors.Is(cause, ErrHurry)
	if c.endedAlone || !bySignal {
		return
	}
	c.signalled = cause
	if c.signal(cause) == nil {
		c.Status(moment)
	}
}

// Finish returns the status with which the command failed, or 0. It waits for a command that reads
// the terminal, and for any other until limit ends. The end of ctx is a signal, which it passes on.
func (c *Command) Finish(ctx, limit context.Context, warn func(string)) int {
	const instant = 10 * time.Millisecond
	_, exited := c.Status(instant)
	if hurried := errors.Is(c.signalled, ErrHurry); !exited && !hurried && (c.readsTerminal || limit.Err() == nil) {
		warn(fmt.Sprintf("The recording has ended, but %s is still running. leaktrace exits when it does.", c))
		c.waitForExit(ctx, limit)
	}
	status, exited := c.Status(instant)
	switch {
	case !exited:
		warn(fmt.Sprintf("%s is still running, as process %d.", c, c.PID()))
		if !helper.Outlasts() {
			warn("A .NET program that the command starts after this process has exited may hang; agent.AllowHelper prevents that.")
		}
	case errors.Is(c.signalled, ErrInterrupted), c.signalled != nil && diedOfRelay(status):
		return 0
	}
	return status
}

func (c *Command) waitForExit(ctx, limit context.Context) {
	keys := make(chan os.Signal, 1)
	signal.Notify(keys, os.Interrupt)
	defer signal.Stop(keys)
	deadline := limit.Done()
	if c.readsTerminal {
		deadline = nil
	}
	signalled := ctx.Done()
	if c.signalled != nil {
		signalled = nil
	}
	for !errors.Is(c.signalled, ErrHurry) {
		select {
		case <-c.exited:
			if c.status != 0 && Interrupted(ctx) {
				c.signalled = ErrInterrupted
			}
			return
		case <-signalled:
			c.relay(context.Cause(ctx))
			signalled = nil
		case <-deadline:
			c.relay(context.Cause(ctx))
			return
		}
	}
}
