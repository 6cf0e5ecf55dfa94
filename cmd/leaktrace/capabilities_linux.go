package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// dropCapabilities gives up what setcap granted for recording, such as the right to read any file.
// Capabilities belong to each thread, so it starts the program afresh, and returns only if there were none.
func dropCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held, none [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil || os.Geteuid() == 0 || held[0].Permitted|held[1].Permitted == 0 {
		return err
	}
	runtime.LockOSThread()
	// Without the second step, the file would grant them again.
	err := cmp.Or(unix.Capset(&header, &none[0]), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if err == nil {
		err = unix.Exec("/proc/self/exe", os.Args, os.Environ())
	}
	return fmt.Errorf("giving up the capabilities that only recording needs: %w", err)
}
