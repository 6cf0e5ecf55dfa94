package doctor

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"leaktrace/internal/record/perfcapture"
	"leaktrace/internal/safe/scratch"
	"leaktrace/internal/source/linux"
)

const (
	// The child leaks timer descriptors because Go's runtime opens none, so the count is exact.
	leakedType     = "Timerfd"
	noEventsAdvice = "a sandbox may accept perf events and deliver none, so record on its host"
)

// RunChild leaks a known number of descriptors among as many that it closes.
func RunChild() error {
	for i := range 2 * leaked {
		timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, 0)
		if err == nil && i%2 == 0 {
			err = unix.Close(timer)
		}
		if err != nil {
			return os.NewSyscallError("timerfd_create", err)
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

func checkRecording(ctx context.Context, c *checklist) {
	c.check(".NET channel", checkChannel(), channelWorks)
	source := linux.Open(linux.Options{})
	if source.Close(); source.Refusal != nil {
		c.check("privileges", errors.New(perfcapture.Explain(source.Refusal)), "")
		return
	}
	c.check("privileges", nil, "this user may record system calls")
	self, selfErr := os.Executable()
	dir, dirErr := scratch.Dir()
	if err := errors.Join(selfErr, dirErr); err != nil {
		c.check("session", err, "")
		return
	}
	defer scratch.Remove(dir)
	recorded, err := record(ctx, c, self, dir)
	if c.check("session", err, "started, delivered events and stopped"); err == nil {
		checkFindings(ctx, c, recorded, self)
	}
}
