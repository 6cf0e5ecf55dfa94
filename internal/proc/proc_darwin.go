package proc

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"leaktrace/event"
)

// Alive is false for a process that has exited, even if its parent has not yet collected it.
func Alive(pid event.PID) bool {
	const zombie = 5 // SZOMB in sys/proc.h
	info, err := unix.SysctlKinfoProc("kern.proc.pid", int(pid))
	return err == nil && info.Proc.P_stat != zombie
}

// Started is when a process began, by a clock that is good only for comparing processes.
func Started(pid event.PID) time.Duration {
	millis, _ := inspect(pid).CreateTime()
	return time.Duration(millis) * time.Millisecond
}

// environment has the arguments too, which come first.
func environment(pid event.PID) []string {
	texts, _ := unix.SysctlRaw("kern.procargs2", int(pid))
	return strings.Split(string(texts), "\x00")
}

// PrivateBytes is the memory that a process shares with no file.
func PrivateBytes(pid event.PID) int64 {
	memory, err := inspect(pid).MemoryInfo()
	if err != nil {
		return 0
	}
	return int64(memory.RSS)
}

func limitedRoom(event.PID) int64 { return unlimited }
