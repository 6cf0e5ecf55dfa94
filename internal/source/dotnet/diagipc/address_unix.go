//go:build unix

package diagipc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"leaktrace/event"
)

// Find returns the runtime of a running process.
func Find(pid event.PID) (*Runtime, error) {
	paths, err := socketPaths(pid)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		// The path is the target's choice. A link must not lead to another program's socket.
		if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
			return &Runtime{pid, func(ctx context.Context) (net.Conn, error) { return dial(ctx, path, pid) }}, nil
		}
	}
	return nil, ErrNoRuntime
}

// dial sends nothing to a socket that the process does not serve itself.
func dial(ctx context.Context, address string, pid event.PID) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", address)
	if err != nil {
		return nil, err
	}
	if peer := peerOf(conn); peer != pid {
		conn.Close()
		return nil, fmt.Errorf("its diagnostics socket is served by process %d", peer)
	}
	return conn, nil
}

func withSocket(conn net.Conn, use func(fd int)) {
	if socket, ok := conn.(*net.UnixConn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { use(int(fd)) })
		}
	}
}

// socketPath follows the runtime's rule. The start time tells the socket from
// one that a killed process with the same id left behind.
func socketPath(environment []byte, pid, startTime string) string {
	folder := "/tmp"
	for entry := range strings.SplitSeq(string(environment), "\x00") {
		if value, ok := strings.CutPrefix(entry, "TMPDIR="); ok && value != "" {
			folder = value
			break
		}
	}
	return filepath.Join(folder, fmt.Sprintf("dotnet-diagnostic-%s-%s-socket", pid, startTime))
}

// NewAddress returns an address that any user can reach, since a runtime that cannot would wait for ever. RemoveAddress gives it up.
func NewAddress() (string, error) {
	// TMPDIR may be closed to other users, or too long for a socket's path.
	folder, err := os.MkdirTemp("/tmp", "leaktrace-")
	if err != nil {
		folder, err = os.MkdirTemp("", "leaktrace-")
	}
	if err == nil {
		err = os.Chmod(folder, 0o711)
	}
	return filepath.Join(folder, "port"), err
}

// RemoveAddress deletes what NewAddress and Listen made.
func RemoveAddress(address string) {
	os.Remove(address)
	os.Remove(filepath.Dir(address))
}

func listen(address string) (net.Listener, error) {
	// An earlier listener may have been killed.
	if err := os.Remove(address); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.Listen("unix", address)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(address, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
