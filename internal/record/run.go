package record

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"leaktrace/event"
	"leaktrace/internal/proc"
)

const (
	// RuntimeStart is how long a process that has only just started may take to show its runtime.
	RuntimeStart = 4 * time.Second
	// PollInterval is how often processes are looked for.
	PollInterval = 200 * time.Millisecond
)

// ErrExited is the cause of a recording's end when its target has ended by itself.
var ErrExited = errors.New("the target has exited")

// Run records until the target exits or ctx ends. It returns the command, if it launched one, which may still be running.
func Run(ctx context.Context, plan Plan, capture Capture, host Host) (*Command, error) {
	command, err := plan.prepare()
	if err != nil {
		return nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	if err := capture.Start(ctx, host, end); err != nil {
		return nil, err
	}
	switch {
	case command != nil:
		if err = command.start(capture); err != nil {
			command = nil
		} else {
			command.await(ctx, capture, host)
		}
	case plan.PID != 0:
		err = followPID(ctx, plan.PID, capture)
	default:
		err = followNew(ctx, plan, capture, host)
	}
	end(ErrExited)
	cause := context.Cause(ctx)
	if errors.Is(cause, ErrHurry) {
		host.Miss("The recording was cut short, because leaktrace was told to terminate or its terminal closed. To end one on time, use --duration or Ctrl-C.")
	}
	err = errors.Join(err, capture.Stop())
	if command != nil {
		command.relay(cause)
	}
	return command, err
}

// prepare fails for a missing process or program before anything is started.
func (p *Plan) prepare() (*Command, error) {
	if p.PID != 0 && !proc.Alive(p.PID) {
		return nil, fmt.Errorf("no process has the id %d", p.PID)
	}
	if len(p.Command) == 0 {
		return nil, nil
	}
	return newCommand(p)
}

// launcherTime is the longest before its exit that a command can start a process and still count as that one's launcher.
const launcherTime = 5 * time.Second

// await returns when ctx ends, or when the command and any daemon that it launched have exited.
func (c *Command) await(ctx context.Context, capture Capture, host Host) {
	select {
	case <-ctx.Done():
		return
	case <-c.exited:
	}
	ended := c.began + time.Since(c.beganAt)
	if c.status != 0 && Interrupted(ctx) {
		return
	}
	c.endedAlone = true
	left := liveChildren(capture)
	if len(left) == 0 {
		return
	}
	launcher := false
	for _, pid := range left {
		launcher = launcher || c.status == 0 && ended-proc.Started(pid) < launcherTime
	}
	// What else a command leaves behind, such as a server for its tests, may never end.
	if !launcher {
		host.Miss(fmt.Sprintf("The recording ended with the command, which left %s running. Record that with --pid or --name, or have the command end it.", describe(left)))
		return
	}
	host.Warn(fmt.Sprintf("The command has exited and left %s running, so the recording goes on until that has exited too, or Ctrl-C.", describe(left)))
	for Pause(ctx, PollInterval) && len(liveChildren(capture)) > 0 {
	}
}

// liveChildren looks twice, since a daemon that is just forking or starting a program can slip through one look.
func liveChildren(capture Capture) (left []event.PID) {
	const moment = 20 * time.Millisecond
	for look := 0; look < 2 && len(left) == 0; look++ {
		time.Sleep(moment)
		for _, pid := range capture.LiveChildren() {
			if proc.Alive(pid) && !proc.IsIdleServer(pid) {
				left = append(left, pid)
			}
		}
	}
	return left
}

func describe(pids []event.PID) string {
	const most = 3
	var names []string
	for _, pid := range pids[:min(len(pids), most)] {
		names = append(names, fmt.Sprintf("%s (pid %d)", proc.Executable(pid), pid))
	}
	if len(pids) > most {
		names = append(names, "others")
	}
	return strings.Join(names, ", ")
}
