package diagipc

import (
	"bytes"
	"cmp"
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

// Alive reports whether a process exists and has not exited.
func Alive(pid event.PID) bool {
	state, _, err := readStat(pid)
	return err == nil && state != "Z"
}

func readStat(pid event.PID) (state, startTime string, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", "", err
	}
	// The second field is a name in brackets, which may hold anything. proc(5) numbers the fields from 1.
	const firstField, startTimeField = 3, 22
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTimeField-firstField {
		return "", "", os.ErrNotExist
	}
	return fields[0], fields[startTimeField-firstField], nil
}

var innermostPID = regexp.MustCompile(`(?m)^NSpid:.*\s(\d+)$`)

// socketPaths covers a process with a temporary folder or a process id of its own, as in a container.
func socketPaths(pid event.PID) ([]string, error) {
	proc := fmt.Sprintf("/proc/%d", pid)
	_, startTime, err := readStat(pid)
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
			return nil, hidden
		}
		return guesses, nil
	}
	if !filepath.IsAbs(path) {
		return []string{proc + "/cwd/" + path}, nil
	}
	// The plain path comes first, since the other may be too long for a socket.
	return []string{path, proc + "/root" + path}, nil
}

// callerOf asks the kernel, since a runtime announces its pid in its own namespace.
func callerOf(conn net.Conn, announced event.PID) (pid event.PID) {
	if socket, ok := conn.(*net.UnixConn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				if peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
					pid = event.PID(peer.Pid)
				}
			})
		}
	}
	return cmp.Or(pid, announced)
}
