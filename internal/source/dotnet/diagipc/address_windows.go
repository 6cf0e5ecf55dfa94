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
	return &Runtime{pid, func(ctx context.Context) (net.Conn, error) { return dial(ctx, address, pid) }}, nil
}

// dial sends nothing to a pipe that another process has made under the runtime's name.
func dial(ctx context.Context, address string, pid event.PID) (net.Conn, error) {
	conn, err := winio.DialPipeContext(ctx, pipes+address)
	if err != nil {
		return nil, err
	}
	var server uint32
	if pipe, ok := conn.(interface{ Fd() uintptr }); ok && windows.GetNamedPipeServerProcessId(windows.Handle(pipe.Fd()), &server) == nil && server != uint32(pid) {
		conn.Close()
		return nil, fmt.Errorf("its diagnostics pipe is served by process %d", server)
	}
	return conn, nil
}

// NewAddress returns an address that any user can reach, since a runtime that cannot would wait for ever. RemoveAddress gives it up.
func NewAddress() (string, error) { return "leaktrace-port-" + rand.Text(), nil }

// RemoveAddress has nothing to do: a pipe goes with its listener.
func RemoveAddress(string) {}

func listen(address string) (net.Listener, error) {
	const bufferSize = 64 << 10
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, err
	}
	// Other users may read and write, but not listen.
	access := fmt.Sprintf("D:P(A;;GA;;;%s)(A;;0x12019b;;;AU)", user.User.Sid)
	return winio.ListenPipe(pipes+address, &winio.PipeConfig{SecurityDescriptor: access, InputBufferSize: bufferSize, OutputBufferSize: bufferSize})
}

// peerOf asks Windows who has connected to a pipe. It returns 0 if it cannot tell.
func peerOf(conn net.Conn) event.PID {
	var pid uint32
	if pipe, ok := conn.(interface{ Fd() uintptr }); ok {
		_ = windows.GetNamedPipeClientProcessId(windows.Handle(pipe.Fd()), &pid)
	}
	return event.PID(pid)
}
