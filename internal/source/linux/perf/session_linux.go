package perf

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/tklauser/numcpus"
	"golang.org/x/sys/unix"
)

const (
	// stackBytes of a stack are copied. That reaches the program's frames beneath a library's path buffers.
	stackBytes = 16 << 10
	// ringsBytes is shared among the processors. But one thread fills only one ring, and leastRingBytes holds a burst of 500 opens.
	ringsBytes, leastRingBytes = 64 << 20, 8 << 20
	// smallestRingBytes is what any user may lock.
	smallestRingBytes = 256 << 10
)

// Tracepoint is one thing to record.
type Tracepoint struct {
	ID uint16
	// Filter is in the kernel's syntax, or empty.
	Filter string
	// Stack asks for the registers and a copy of the stack.
	Stack bool
}

// Session holds a ring for each processor, and the events that write to them.
type Session struct {
	registers uint64
	ringBytes int
	// countsLoss is true if an event can be asked how many of its records were lost, as from Linux 6.0.
	countsLoss bool
	record     Record
	reported   uint64
	filling    chan struct{}

	// mu guards the rest. Only the goroutine that reads the rings adds to them.
	mu     sync.Mutex
	rings  []*ring
	events []int
}

// RingBytes is the default size of a ring on a machine with so many processors.
func RingBytes(processors int) int { return max(leastRingBytes, ringsBytes/processors) }

// Open makes the rings, of the default size if ringBytes is 0. registers is the mask of those to sample.
func Open(registers uint64, ringBytes int) (*Session, error) {
	// A thread's events can be opened on a processor that is offline, and work once it is back.
	cpus, err := numcpus.ListPresent()
	if err != nil {
		return nil, err
	}
	size := max(smallestRingBytes, cmp.Or(ringBytes, RingBytes(len(cpus))))
	s := &Session{registers: registers, countsLoss: true, filling: make(chan struct{}, 1), ringBytes: 1 << (bits.Len(uint(size)) - 1)}
	for {
		err := s.addRings(cpus)
		if err == nil {
			return s, nil
		}
		switch s.Close(); {
		case errors.Is(err, unix.EINVAL) && s.countsLoss:
			s.countsLoss = false
		case errors.Is(err, errLocking) && s.ringBytes > smallestRingBytes:
			s.ringBytes /= 2
		default:
			return nil, err
		}
	}
}

// AddProcessors makes rings for those that have been added to the machine, and returns them.
func (s *Session) AddProcessors() ([]int, error) {
	cpus, err := numcpus.ListPresent()
	if err != nil {
		return nil, err
	}
	for _, r := range s.rings {
		cpus = slices.DeleteFunc(cpus, func(cpu int) bool { return cpu == r.cpu })
	}
	return cpus, s.addRings(cpus)
}

var errLocking = errors.New("the limit on locked memory is too low")

func (s *Session) addRings(cpus []int) error {
	for _, cpu := range cpus {
		// The ring belongs to an event on this process that never fires, so that it outlasts any target.
		attr := s.attributes(unix.PERF_TYPE_SOFTWARE, unix.PERF_COUNT_SW_DUMMY)
		attr.Bits |= unix.PerfBitWatermark | unix.PerfBitExcludeKernel
		attr.Wakeup = uint32(s.ringBytes / 16)
		fd, err := s.open(attr, os.Getpid(), cpu)
		if err != nil {
			return err
		}
		memory, err := unix.Mmap(fd, 0, os.Getpagesize()+s.ringBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return fmt.Errorf("%w: %w", errLocking, err)
		}
		r := newRing(fd, cpu, memory)
		if r.watched, err = s.watch(fd); err != nil {
			return errors.Join(err, unix.Munmap(memory))
		}
		s.mu.Lock()
		s.rings = append(s.rings, r)
		s.mu.Unlock()
	}
	return nil
}

func (s *Session) attributes(kind uint32, config uint64) unix.PerfEventAttr {
	attr := unix.PerfEventAttr{
		Type: kind, Config: config, Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{})), Sample: 1,
		Sample_type: unix.PERF_SAMPLE_TID | unix.PERF_SAMPLE_TIME,
		// The .NET runtime stamps its events by the same clock.
		Bits: unix.PerfBitSampleIDAll | unix.PerfBitUseClockID, Clockid: unix.CLOCK_MONOTONIC,
	}
	if s.countsLoss {
		attr.Read_format = unix.PERF_FORMAT_LOST
	}
	return attr
}

func (s *Session) open(attr unix.PerfEventAttr, tid, cpu int) (int, error) {
	if tid <= 0 {
		return 0, fmt.Errorf("%d is not a thread", tid)
	}
	fd, err := unix.PerfEventOpen(&attr, tid, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("perf_event_open", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, fd)
	return fd, nil
}

// Descriptors is how many descriptors following so many more threads would bring the session to.
func (s *Session) Descriptors(threads, tracepoints int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.events) + threads*tracepoints*len(s.rings)
}

// Probe opens a tracepoint on this process, which never starts and which no child inherits.
func (s *Session) Probe(t Tracepoint) error {
	attr := s.sampling(t)
	attr.Bits |= unix.PerfBitDisabled
	_, err := s.open(attr, os.Getpid(), s.rings[0].cpu)
	return err
}

// Follow records a thread and all that it starts from now on, on the given processors or else on all.
// With fromExec, each is recorded only once it runs a new program.
func (s *Session) Follow(tid int, tracepoints []Tracepoint, fromExec bool, cpus ...int) error {
	s.mu.Lock()
	rings := s.rings
	s.mu.Unlock()
	var opened []int
	for _, r := range rings {
		if cpus != nil && !slices.Contains(cpus, r.cpu) {
			continue
		}
		for i, t := range tracepoints {
			attr := s.sampling(t)
			attr.Bits |= unix.PerfBitInherit | unix.PerfBitDisabled
			if fromExec {
				attr.Bits |= unix.PerfBitEnableOnExec
			}
			// Any event can report the thread's forks, names and mappings, which saves having one for that.
			if i == 0 {
				attr.Bits |= unix.PerfBitTask | unix.PerfBitComm | unix.PerfBitCommExec | unix.PerfBitMmap | unix.PerfBitMmap2
			}
			fd, err := s.open(attr, tid, r.cpu)
			if err == nil {
				err = r.connect(fd, t.Filter)
			}
			if err != nil {
				return err
			}
			opened = append(opened, fd)
		}
	}
	// Opening is slow, and until all are on an open could be seen without its close.
	for _, fd := range opened {
		if !fromExec {
			_ = unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_ENABLE, 0) // it fails only for a thread that has gone
		}
	}
	return nil
}

func (s *Session) sampling(t Tracepoint) unix.PerfEventAttr {
	attr := s.attributes(unix.PERF_TYPE_TRACEPOINT, uint64(t.ID))
	attr.Bits |= unix.PerfBitExcludeCallchainKernel
	attr.Sample_type |= unix.PERF_SAMPLE_CALLCHAIN | unix.PERF_SAMPLE_RAW
	if t.Stack {
		attr.Sample_type |= unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER
		attr.Sample_regs_user, attr.Sample_stack_user = s.registers, stackBytes
	}
	return attr
}

func (r *ring) connect(fd int, filter string) error {
	if filter != "" {
		text := append([]byte(filter), 0)
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.PERF_EVENT_IOC_SET_FILTER, uintptr(unsafe.Pointer(&text[0])))
		if runtime.KeepAlive(text); errno != 0 {
			return fmt.Errorf("the kernel refused the filter %q: %w", filter, errno)
		}
	}
	return os.NewSyscallError("PERF_EVENT_IOC_SET_OUTPUT", unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_OUTPUT, r.fd))
}

// Wait returns after a time, or sooner if a ring is filling or stop is closed. It makes no system call, since each would wake the Go runtime's monitor.
func (s *Session) Wait(most time.Duration, stop <-chan struct{}) {
	select {
	case <-stop:
	case <-s.filling:
	case <-time.After(most):
	}
}

// watch signals each time that the kernel wakes a ring's reader, until the returned file is closed.
func (s *Session) watch(fd int) (*os.File, error) {
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	_ = unix.SetNonblock(copied, true) // it fails only for a closed descriptor
	file := os.NewFile(uintptr(copied), "ring")
	poller, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	signal := func(uintptr) (done bool) {
		select {
		case s.filling <- struct{}{}:
		default:
		}
		return false
	}
	go func() { _ = poller.Read(signal) }()
	return file, nil
}

// Read passes on the records up to a time, from all rings in order. One that cannot be parsed counts as lost.
func (s *Session) Read(until int64, each func(*Record)) {
	var active []*ring
	for _, r := range s.rings {
		if r.peek() {
			active = append(active, r)
		}
	}
	for len(active) > 0 {
		first := 0
		for i, r := range active {
			if r.time < active[first].time {
				first = i
			}
		}
		r := active[first]
		if r.time > until {
			return
		}
		if s.record.Parse(r.next, 8*uint64(bits.OnesCount64(s.registers))) != nil {
			s.record = Record{Kind: Lost, Time: r.time, Lost: 1}
		}
		s.reported += s.record.Lost
		each(&s.record)
		if r.advance(); !r.peek() {
			active = append(active[:first], active[first+1:]...)
		}
	}
}

// Stop switches every event off, and returns how many records were lost in all, if the kernel counts them.
// A ring reports its losses only before its next record, which may never come.
func (s *Session) Stop() (lost uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, fd := range s.events {
		_ = unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_DISABLE, 0)
		var counts [16]byte
		if n, _ := unix.Read(fd, counts[:]); n == len(counts) {
			lost += le.Uint64(counts[8:])
		}
	}
	return lost
}

// Reported is the number of lost records that Read has passed on.
func (s *Session) Reported() uint64 { return s.reported }

// Close releases everything. The kernel takes some milliseconds over each kind of tracepoint.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.rings {
		r.watched.Close()
		_ = unix.Munmap(r.memory)
	}
	for _, fd := range s.events {
		unix.Close(fd)
	}
	s.rings, s.events = nil, nil
}

// Now reads the clock of Record.Time. Go's monotonic clock is the same one, and takes no system call.
func Now() int64 { return clockAtOrigin + int64(time.Since(origin)) }

var origin, clockAtOrigin = findOrigin()

// findOrigin takes the closest of several pairs of readings, since the thread may be preempted between two.
func findOrigin() (best time.Time, clock int64) {
	least := time.Duration(math.MaxInt64)
	for range 10 {
		var now unix.Timespec
		before := time.Now()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every kernel has this clock
		if took := time.Since(before); took < least {
			least, best, clock = took, before, now.Nano()
		}
	}
	return best, clock
}
