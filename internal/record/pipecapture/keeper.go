package pipecapture

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/diagipc"
)

// A runtime that inherits the port's address waits there for ever unless someone resumes it, and
// the command can outlive the recording. So a keeper stands by. When its input closes it takes over
// the port until the command has gone.
const keeperVariable = "LEAKTRACE_KEEP_PORT"

// executableVariable names the keeper to a shell, which starts it again if it is killed along with the agent.
const executableVariable = "LEAKTRACE_KEEPER"

// mayCopySelf lets the keeper be a second copy of this executable, which outlasts this process. Otherwise it is a goroutine.
var mayCopySelf atomic.Bool

// AllowKeeper lets launches start a copy of this executable. In that copy it does the keeper's work and exits.
func AllowKeeper() {
	if address := os.Getenv(keeperVariable); address != "" {
		keep(address, os.Stdin)
		os.Exit(0)
	}
	mayCopySelf.Store(true)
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
	input   io.WriteCloser
	// wait returns when the keeper has ended.
	wait    func()
	command event.PID
}

func startKeeper() (_ *keeper, err error) {
	k := new(keeper)
	if k.address, err = diagipc.NewAddress(); err != nil {
		return nil, fmt.Errorf("making a diagnostics port: %w", err)
	}
	if !mayCopySelf.Load() {
		var running sync.WaitGroup
		output, input := io.Pipe()
		k.input, k.wait = input, running.Wait
		running.Go(func() { keep(k.address, output) })
	} else if err := k.startCopy(); err != nil {
		diagipc.RemoveAddress(k.address)
		return nil, fmt.Errorf("starting the process that resumes the command's children: %w", err)
	}
	return k, nil
}

func (k *keeper) startCopy() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := underShell(self)
	cmd.Env = append(os.Environ(), keeperVariable+"="+k.address, executableVariable+"="+self)
	k.wait = func() { _ = cmd.Wait() } // it has no result
	if k.input, err = cmd.StdinPipe(); err != nil {
		return err
	}
	return cmd.Start()
}

// watch names the command. It is 0 if none could be started.
func (k *keeper) watch(command event.PID) {
	k.command = command
	fmt.Fprintln(k.input, command)
}

// handOver leaves the port to the keeper, and waits for it unless it has work to do.
func (k *keeper) handOver(warn func(string)) {
	needed := k.command != 0 && commandLives(k.command)
	k.input.Close()
	if !needed {
		k.wait()
		return
	}
	go k.wait()
	if !mayCopySelf.Load() {
		warn("A .NET program that the command starts after this process has exited will wait for ever; agent.AllowHelper prevents that.")
	}
}
