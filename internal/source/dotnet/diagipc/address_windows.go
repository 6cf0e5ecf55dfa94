package diagipc

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"unsafe"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"

	"leaktrace/event"
)

const pipes = `\\.\pipe\`

var waitNamedPipe = windows.NewLazySystemDLL("kernel32.dll").NewProc("WaitNamedPipeW")

// Find returns the runtime of a running process.
func Find(pid event.PID) (*Runtime, error) {
	address := fmt.Sprintf("dotnet-diagnostic-%d", pid)
	name, err := windows.UTF16PtrFromString(pipes + address)
	if err != nil {
		return nil, err
	}
	// Waiting for the pipe does not use up its one free instance, as opening it would.
	const millisecond = 1
	if free, _, err := waitNamedPipe.Call(uintptr(unsafe.Pointer(name)), millisecond); free == 0 && errors.Is(err, windows.ERROR_FILE_NOT_FOUND) {
		return nil, ErrNoRuntime
	}
	return &Runtime{pid, func(ctx context.Context) (net.Conn, error) { return dial(ctx, address) }}, nil
}

func dial(ctx context.Context, address string) (net.Conn, error) {
	return winio.DialPipeContext(ctx, pipes+address)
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
