package diagipc

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"

	"leaktrace/event"
)

const pipes = `\\.\pipe\`

// Find returns the runtime of a running process.
func Find(pid event.PID) (*Runtime, error) {
	path := fmt.Sprintf("%sdotnet-diagnostic-%d", pipes, pid)
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	// Listing the pipe does not use up its one waiting instance, as opening it would.
	var found windows.Win32finddata
	search, err := windows.FindFirstFile(name, &found)
	if err != nil {
		return nil, ErrNoRuntime
	}
	return &Runtime{pid, func(ctx context.Context) (net.Conn, error) { return winio.DialPipeContext(ctx, path) }}, windows.FindClose(search)
}

// Alive reports whether a process exists and has not exited.
func Alive(pid event.PID) bool {
	process, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	if err != nil {
		return errors.Is(err, windows.ERROR_ACCESS_DENIED)
	}
	defer windows.Close(process)
	state, err := windows.WaitForSingleObject(process, 0)
	return err == nil && state == uint32(windows.WAIT_TIMEOUT)
}

// NewAddress returns an address that only this user can reach. RemoveAddress gives it up.
func NewAddress() (string, error) { return "leaktrace-port-" + rand.Text(), nil }

// RemoveAddress has nothing to do: a pipe goes with its listener.
func RemoveAddress(string) {}

func listen(address string) (net.Listener, error) {
	const bufferSize = 64 << 10
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, err
	}
	return winio.ListenPipe(pipes+address, &winio.PipeConfig{
		SecurityDescriptor: fmt.Sprintf("D:P(A;;GA;;;%s)", user.User.Sid), InputBufferSize: bufferSize, OutputBufferSize: bufferSize,
	})
}
