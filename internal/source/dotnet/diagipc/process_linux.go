package diagipc

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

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
	environment, err := os.ReadFile(proc + "/environ")
	if err != nil {
		return nil, err
	}
	status, err := os.ReadFile(proc + "/status")
	if err != nil {
		return nil, err
	}
	ownPID := fmt.Sprint(pid)
	if m := innermostPID.FindSubmatch(status); m != nil {
		ownPID = string(m[1])
	}
	path := socketPath(environment, ownPID, startTime)
	if !filepath.IsAbs(path) {
		return []string{proc + "/cwd/" + path}, nil
	}
	// The plain path comes first, since the other may be too long for a socket.
	return []string{path, proc + "/root" + path}, nil
}
