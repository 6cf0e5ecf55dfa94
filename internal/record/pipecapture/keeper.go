package pipecapture

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/record"
	"leaktrace/internal/record/helper"
	"leaktrace/internal/source/dotnet/diagipc"
)

// KeepPort takes over a launch's port from the agent, until the command and its children have gone. A runtime that
// inherits the port's address waits there for ever unless someone resumes it, and it can outlive the recording.
var KeepPort = helper.Job{Name: "keep-port", Do: keep}

// family is a command and the processes that have inherited its port.
type family struct {
	address string
	// since is the agent's start, by the clock of proc.Started.
	since   time.Duration
	command event.PID
}

func (f *family) children() []event.PID { return diagipc.Children(f.address, f.since) }

// lives looks twice, since a process shows no environment while it starts a program.
func (f *family) lives() bool {
	for look := range 2 {
		time.Sleep(time.Duration(look) * 20 * time.Millisecond)
		if f.command != 0 && proc.Alive(f.command) || len(slices.DeleteFunc(f.children(), proc.IsIdleServer)) > 0 {
			return true
		}
	}
	return false
}

func keep(argument string, agent io.Reader) {
	since, address, _ := strings.Cut(argument, " ")
	nanos, _ := strconv.ParseInt(since, 10, 64) // startKeeper wrote it
	f := family{address: address, since: time.Duration(nanos)}
	defer diagipc.RemoveAddress(address)
	// An agent that dies as it starts the command cannot name it. It is among the children then.
	_, _ = fmt.Fscanln(agent, &f.command)
	_, _ = io.Copy(io.Discard, agent) // an error means, as the end does, that the agent has gone
	var port *diagipc.Port
	for f.lives() {
		if port == nil {
			// On Windows this fails until the agent's last connection has closed.
			port, _ = diagipc.Listen(address, resume)
		}
		time.Sleep(record.PollInterval)
	}
	if port != nil {
		port.Close()
	}
}

type keeper struct {
	family
	*helper.Helper
}

func startKeeper() (*keeper, error) {
	address, err := diagipc.NewAddress()
	if err != nil {
		return nil, fmt.Errorf("making a diagnostics port: %w", err)
	}
	k := &keeper{family: family{address: address, since: proc.Started(event.PID(os.Getpid()))}}
	if k.Helper, err = helper.Start(KeepPort, fmt.Sprint(int64(k.since), " ", address)); err != nil {
		diagipc.RemoveAddress(address)
		return nil, fmt.Errorf("starting the process that resumes the command's children: %w", err)
	}
	return k, nil
}

func (k *keeper) watch(command event.PID) {
	k.command = command
	fmt.Fprintln(k.Input, command)
}

// handOver leaves the port to the keeper, and waits for it unless it has work to do.
func (k *keeper) handOver() {
	needed := k.lives()
	k.Input.Close()
	if !needed {
		k.Wait()
		return
	}
	go k.Wait()
}
