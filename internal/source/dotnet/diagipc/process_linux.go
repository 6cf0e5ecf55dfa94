package diagipc

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"leaktrace/event"
)

func startTimeOf(pid event.PID) (string, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", err
	}
	// The second field is a name in brackets, which may hold anything. proc(5) numbers the fields from 1.
	const firstField, startTimeField = 3, 22
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTimeField-firstField {
		return "", os.ErrNotExist
	}
	return fields[startTimeField-firstField], nil
}

var innermostPID = regexp.MustCompile(`(?m)^NSpid:.*\s(\d+)$`)

// socketPaths covers a process with a temporary folder or a process id of its own, as in a container.
func socketPaths(pid event.PID) ([]string, error) {
	proc := fmt.Sprintf("/proc/%d", pid)
	startTime, err := startTimeOf(pid)
	if err != nil {
		return nil, err
	}
	// Reading this takes the right to debug the process, and connecting does not.
	environment, hidden := os.ReadFile(proc + "/environ")
	status, err := os.ReadFile(proc + "/status")
	if err != nil {
		return nil, err
	}
	ownPID := fmt.Sprint(pid)
	if m := innermostPID.FindSubmatch(status); m != nil {
		ownPID = string(m[1])
	}
	path := socketPath(environment, ownPID, startTime)
	if hidden != nil {
		guesses := []string{path, filepath.Join(os.TempDir(), filepath.Base(path))}
		if !slices.ContainsFunc(guesses, func(guess string) bool { _, err := os.Stat(guess); return err == nil }) {
			return nil, fmt.Errorf("%w: %w", ErrHidden, hidden)
		}
		return guesses, nil
	}
	if !filepath.IsAbs(path) {
		return []string{proc + "/cwd/" + path}, nil
	}
	// The plain path comes first, since the other may be too long for a socket.
	return []string{path, proc + "/root" + path}, nil
}

// peerOf asks the kernel who is at the other end. It returns 0 if it cannot tell.
func peerOf(conn net.Conn) (pid event.PID) {
	withSocket(conn, func(fd int) {
		if peer, err := syscall.GetsockoptUcred(fd, syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
			pid = event.PID(peer.Pid)
		}
	})
	return pid
}
