package pipecapture

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"leaktrace/event"
	"leaktrace/internal/record"
)

// command is the launched program.
type command struct {
	name string
	pid  event.PID
	// status is set before exited is closed.
	exited  chan struct{}
	status  int
	usedSDK atomic.Bool
}

func startCommand(plan record.Plan, portVariable string, start func(*exec.Cmd) error) (*command, error) {
	cmd := exec.Command(plan.Command[0], plan.Command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = plan.Stdin, plan.Stdout, plan.Stderr
	cmd.Env = append(os.Environ(), portVariable)
	cmd.SysProcAttr = shieldedFromCtrlC()
	// A child that inherited the output must not hide the command's exit.
	cmd.WaitDelay = time.Second
	if err := start(cmd); err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}
	c := &command{name: filepath.Base(plan.Command[0]), pid: event.PID(cmd.Process.Pid), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the state says how it ended
		c.status = exitStatus(cmd.ProcessState)
		close(c.exited)
	}()
	return c, nil
}

func (c *command) String() string { return c.name }

// interrupt passes Ctrl-C on, and gives the command a moment to print its last words.
func (c *command) interrupt() {
	const moment = 3 * time.Second
	if sendCtrlC(c.pid) == nil {
		select {
		case <-c.exited:
		case <-time.After(moment):
		}
	}
}
