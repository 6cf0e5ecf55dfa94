package diagipc

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"leaktrace/event"
)

// Alive reports whether a process exists and has not exited.
func Alive(pid event.PID) bool {
	const zombie = 5 // SZOMB in sys/proc.h
	info, err := unix.SysctlKinfoProc("kern.proc.pid", int(pid))
	return err == nil && info.Proc.P_stat != zombie
}

func socketPaths(pid event.PID) ([]string, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", int(pid))
	if err != nil {
		return nil, err
	}
	argumentsAndEnvironment, err := unix.SysctlRaw("kern.procargs2", int(pid))
	if errors.Is(err, unix.EINVAL) { // the answer for another user's process
		err = os.ErrPermission
	}
	if err != nil {
		return nil, err
	}
	return []string{socketPath(argumentsAndEnvironment, fmt.Sprint(pid), fmt.Sprint(info.Proc.P_starttime.Sec))}, nil
}
