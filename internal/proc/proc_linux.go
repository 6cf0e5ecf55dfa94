package proc

import (
	"time"

	"github.com/prometheus/procfs"

	"leaktrace/event"
)

func stat(pid event.PID) (procfs.ProcStat, error) {
	p, err := procfs.NewProc(int(pid))
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return p.Stat()
}

// Alive is false for a process that has exited, even if its parent has not yet collected it.
func Alive(pid event.PID) bool {
	s, err := stat(pid)
	// A main thread that ends before the others is a zombie too.
	return err == nil && (s.State != "Z" || s.NumThreads > 1)
}

// Started is when a process began, by a clock that is good only for comparing processes.
func Started(pid event.PID) time.Duration {
	const tick = 10 * time.Millisecond
	s, _ := stat(pid)
	return time.Duration(s.Starttime) * tick
}

func environment(pid event.PID) []string {
	entries, _ := inspect(pid).Environ()
	return entries
}
