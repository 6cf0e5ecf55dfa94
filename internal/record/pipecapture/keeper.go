package pipecapture

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/diagipc"
)

// A runtime that inherits the port's address waits there for ever unless someone resumes it, and
// the command can outlive the recording, or the agent. So a second copy of this executable, the
// keeper, stands by. When its input closes it takes over the port until the command has gone.
const keeperVariable = "LEAKTRACE_KEEP_PORT"

// The check is made here so that it works in any program that records, not only in leaktrace's main.
func init() {
	if address := os.Getenv(keeperVariable); address != "" {
		keep(address, os.Stdin)
		os.Exit(0)
	}
}

func keep(address string, agent io.Reader) {
	defer diagipc.RemoveAddress(address)
	var command event.PID
	needed := func() bool { return command != 0 && commandLives(command) }
	if _, err := fmt.Fscanln(agent, &command); err != nil {
		// The agent died as it started the command, before it could say which process that is.
		until := time.Now().Add(time.Minute)
		needed = func() bool { return time.Now().Before(until) }
	}
	_, _ = io.Copy(io.Discard, agent) // an error means, as the end does, that the agent has gone
	var port *diagipc.Port
	for needed() {
		if port == nil {
			// On Windows this fails until the agent's last connection has closed.
			port, _ = diagipc.Listen(address, resume)
		}
		time.Sleep(pollInterval)
	}
	if port != nil {
		port.Close()
	}
}

type keeper struct {
	address string
	cmd     *exec.Cmd
	input   io.WriteCloser
	command event.PID
}

func startKeeper() (*keeper, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	k := &keeper{cmd: exec.Command(self)}
	if k.address, err = diagipc.NewAddress(); err != nil {
		return nil, fmt.Errorf("making a diagnostics port: %w", err)
	}
	k.cmd.Env = append(os.Environ(), keeperVariable+"="+k.address)
	k.cmd.SysProcAttr = detached()
	if k.input, err = k.cmd.StdinPipe(); err == nil {
		err = k.cmd.Start()
	}
	if err != nil {
		diagipc.RemoveAddress(k.address)
		return nil, fmt.Errorf("starting the process that resumes the command's children: %w", err)
	}
	return k, nil
}

// watch names the command. It is 0 if none could be started.
func (k *keeper) watch(command event.PID) {
	k.command = command
	fmt.Fprintln(k.input, command)
}

// handOver leaves the port to the keeper, and waits for it unless it has work to do.
func (k *keeper) handOver() {
	needed := k.command != 0 && commandLives(k.command)
	k.input.Close()
	reap := func() { _ = k.cmd.Wait() } // it has no result
	if needed {
		go reap()
	} else {
		reap()
	}
}
