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
		if _, err := os.Stat(path); err == nil {
			return &Runtime{pid, func(ctx context.Context) (net.Conn, error) { return dial(ctx, path) }}, nil
		}
	}
	return nil, ErrNoRuntime
}

func dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", address)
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

// NewAddress returns an address that only this user can reach. RemoveAddress gives it up.
func NewAddress() (string, error) {
	// A socket's path has about 100 bytes, and commas and semicolons would split PortVariable.
	parent := os.TempDir()
	if len(parent) > 70 || strings.ContainsAny(parent, ",;") || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	folder, err := os.MkdirTemp(parent, "leaktrace-")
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
	return net.Listen("unix", address)
}
