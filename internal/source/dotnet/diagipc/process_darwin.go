package diagipc

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"leaktrace/event"
)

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

// peerOf asks the kernel who is at the other end. It returns 0 if it cannot tell.
func peerOf(conn net.Conn) (pid event.PID) {
	withSocket(conn, func(fd int) {
		id, _ := unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
		pid = event.PID(id)
	})
	return pid
}
