package counters

import (
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSwappedMemoryCounts(t *testing.T) {
	const status = "Name:\tapp\nVmRSS:\t 900 kB\nRssAnon:\t 100 kB\nRssFile:\t 800 kB\nVmSwap:\t 5000 kB\nThreads:\t1\n"
	if n, found := privateBytes([]byte(status)); n != 5100<<10 || !found {
		t.Errorf("got %d", n)
	}
	if _, found := privateBytes([]byte("Name:\tkthreadd\nThreads:\t1\n")); found {
		t.Error("a kernel thread has memory")
	}
}

func TestTheMemoryLimitIsTheProcessesOwn(t *testing.T) {
	const limit = 64 << 20
	cmd := exec.Command("sleep", "60")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Signal(os.Kill), cmd.Wait() }()
	if err := unix.Prlimit(cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil); err != nil {
		t.Fatal(err)
	}
	p := Process{Instance: Instance{PID: int32(cmd.Process.Pid)}}
	if got := p.Limit(Memory); got > limit || got < limit/2 {
		t.Errorf("got %d", got)
	}
}
