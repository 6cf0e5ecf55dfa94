package linux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/source/linux/perf"
)

const (
	// settleTime is how long a record may take to reach its ring once it has been timed.
	settleTime = 2 * time.Millisecond
	// The rings are read this often, so that a descriptor is still there to be named, and less often while nothing happens.
	busyPause, idlePause = 4 * time.Millisecond, 25 * time.Millisecond
	// Events count as recent for busyTime. After quietTime without any, only a filling ring or a pace.Beat wakes the reader.
	busyTime, quietTime                  = 250 * time.Millisecond, 2 * time.Second
	fewEvents                            = 50
	quietListingPeriod, processorsPeriod = time.Second, 2 * time.Second
	// /proc is listed this often, unless that would take over one part in listingShare of the time.
	listingPeriod, listingShare = 200 * time.Millisecond, 100
	// soleListingShare applies where the listings are all that there is.
	soleListingShare = 10
	// runtimeLag is how long a .NET runtime's events may take to arrive.
	runtimeLag = event.Time(1500 * time.Millisecond)
)

// Options connect a Source to its recording.
type Options struct {
	// Identify returns a process's name and command line, and whether to record it. comm is the kernel's name for it, if known.
	Identify func(pid event.PID, comm string) (name, commandLine string, wanted bool)
	// Keep stores a file that holds symbols and that this machine's paths do not lead to.
	Keep func(name string, content *io.SectionReader)
	// Escaped is told of a process that the kernel stopped tracing, and why it could not be examined afterwards.
	Escaped func(pid event.PID, cause error)
	// Missed is told, in a sentence, of anything else that could not be recorded.
	Missed func(reason string)
	// RingBytes is the size of each processor's buffer, or 0 for the default.
	RingBytes int
}

// Source is the event.Source of the processes that it is told to follow.
type Source struct {
	// Refusal says why system calls cannot be recorded, if they cannot. /proc is then all that is read.
	Refusal error

	options Options
	info    event.Info
	origin  int64
	session *perf.Session
	calls   *subscription
	queue   *queue
	records atomic.Int64
	// lastBusy is when the pump last had a reason to come back soon.
	lastBusy int64
	// runtimes counts the .NET streams that are being merged in.
	runtimes        atomic.Int32
	frozen, stopped chan struct{}
	freezeOnce      sync.Once

	// mu guards the rest.
	mu          sync.Mutex
	tracker     *tracker
	batch       []event.Event
	nextListing int64
	host        *host
}

// Open starts nothing until a process is named. Close it when done.
func Open(options Options) *Source {
	s := &Source{options: options, origin: perf.Now(), queue: newQueue(), frozen: make(chan struct{}), stopped: make(chan struct{})}
	s.lastBusy = s.origin
	s.info = event.Info{Start: time.Now(), Format: "perf", OS: "Linux"}
	var formats map[uint16]format
	if s.Refusal = s.openSession(); s.Refusal == nil {
		formats, s.info.Kernel, s.info.HandleTracing = s.calls.formats, true, true
	}
	s.host = &host{options, map[file]*loaded{}}
	s.tracker = newTracker(s.host, cmp.Or(native, machines["amd64"]), formats, s.origin,
		func(e event.Event) { s.batch = append(s.batch, e) })
	return s
}

func (s *Source) openSession() (err error) {
	if native == nil {
		return fmt.Errorf("system calls are known only for amd64 and arm64, and this is %s", runtime.GOARCH)
	}
	if s.calls, err = subscribe(); err != nil {
		return err
	}
	session, err := perf.Open(native.mask, s.options.RingBytes)
	if err != nil {
		return err
	}
	// Whether tracepoints are allowed shows only by trying.
	if err := session.Probe(s.calls.tracepoints[0]); err != nil {
		session.Close()
		return err
	}
	s.session = session
	return nil
}

// Launch starts a command that is recorded from its first instruction. The caller has locked its
// goroutine to a thread for good, since whatever else that thread started would be recorded too.
func (s *Source) Launch(cmd *exec.Cmd) error {
	if s.session == nil {
		if err := cmd.Start(); err != nil {
			return err
		}
		if err := s.Attach(event.PID(cmd.Process.Pid)); err != nil {
			s.options.Escaped(event.PID(cmd.Process.Pid), fmt.Errorf("its descriptors cannot be listed (%w)", err))
		}
		return nil
	}
	if err := s.session.Follow(unix.Gettid(), s.calls.tracepoints, true); err != nil {
		return s.explain(err, 1)
	}
	return cmd.Start()
}

// Processes lists those that are being followed, as of a few milliseconds ago.
func (s *Source) Processes() (pids []event.PID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for pid := range s.tracker.processes {
		pids = append(pids, event.PID(pid))
	}
	return pids
}

// Follows is true of a process that is being recorded.
func (s *Source) Follows(pid event.PID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tracker.processes[uint32(pid)] != nil
}

// MayInspect returns an fs.ErrPermission if this user may not see a process's descriptors.
func MayInspect(pid event.PID) error {
	if _, err := os.Readlink(procPath(uint32(pid), "root")); errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// Attach records a running process, its threads and its descendants.
func (s *Source) Attach(id event.PID) error {
	if s.Follows(id) || int(id) == os.Getpid() {
		return nil
	}
	return s.attach(uint32(id))
}

func (s *Source) attach(pid uint32) error {
	if err := MayInspect(event.PID(pid)); err != nil {
		return err
	}
	s.describe(pid, nil)
	followed := map[int]bool{}
	// A thread may start another before it is followed itself. Later ones inherit the events.
	for range 2 {
		tids, _ := numbersIn(procPath(pid, "task"))
		tids = slices.DeleteFunc(tids, func(tid int) bool { return followed[tid] })
		s.describe(pid, tids)
		if err := s.follow(tids); err != nil {
			return err
		}
		for _, tid := range tids {
			followed[tid] = true
		}
	}
	s.mu.Lock()
	if p := s.tracker.processes[pid]; p != nil {
		p.attaching, s.nextListing = false, 0
	}
	s.mu.Unlock()
	for _, child := range childrenByParent()[pid] {
		if err := s.Attach(event.PID(child)); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

// describe tells the tracker what the records would have, had they begun with the process.
func (s *Source) describe(pid uint32, tids []int) {
	mappings := mappingsOf(pid)
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tracker
	p := t.processes[pid]
	if p == nil {
		p = t.adopt(pid, "")
		p.attaching = true
	}
	for _, m := range mappings {
		t.mapCode(p, m)
	}
	for _, tid := range tids {
		if name, err := os.ReadFile(procPath(pid, fmt.Sprintf("task/%d/comm", tid))); err == nil && s.session != nil {
			t.nameThread(p, uint32(tid), strings.TrimSpace(string(name)))
		}
	}
}

func (s *Source) follow(tids []int, cpus ...int) error {
	if s.session == nil {
		return nil
	}
	for i, tid := range tids {
		if err := s.session.Follow(tid, s.calls.tracepoints, false, cpus...); err != nil && !errors.Is(err, unix.ESRCH) {
			return s.explain(err, len(tids)-i)
		}
	}
	return nil
}

// explain adds the remedy to a failure to follow so many more threads.
func (s *Source) explain(err error, threads int) error {
	if errors.Is(err, unix.EMFILE) {
		return fmt.Errorf("following every thread takes %d descriptors: raise the limit with `ulimit -n`", s.session.Descriptors(threads, len(s.calls.tracepoints)))
	}
	return err
}

// Info implements event.Source.
func (s *Source) Info() event.Info {
	info := s.info
	info.Records = s.records.Load()
	return info
}

// Freeze lists every process a last time, and records nothing more of its own.
func (s *Source) Freeze() { s.freezeOnce.Do(func() { close(s.frozen) }) }

// Stop makes Read return. Every Merge must have returned.
func (s *Source) Stop() {
	s.Freeze()
	close(s.stopped)
}

// Close releases the kernel's events, after Read has returned.
func (s *Source) Close() {
	if s.session != nil {
		s.session.Close()
	}
}

// Read implements event.Source. It ends with Stop, and not with its context.
func (s *Source) Read(_ context.Context, sink event.Sink) error {
	capability := &source.Capability{Descriptors: source.Listings}
	if s.session != nil {
		capability = &source.Capability{Descriptors: source.SystemCalls, Everywhere: []string{resource.Thread.Name, resource.ThreadStack.Name}}
	}
	sink(capability)
	s.queue.sink = sink
	go s.pump()
	for whole, closed := event.Time(0), false; !closed; {
		whole, closed = s.queue.await(whole)
		until := whole
		if closed {
			<-s.stopped
			until = math.MaxInt64
		} else if s.runtimes.Load() > 0 {
			until -= runtimeLag
		}
		s.queue.release(until, nil)
	}
	return nil
}

// Merge puts a .NET process's own events among the kernel's, and returns when they end. origin is their time 0 by CLOCK_MONOTONIC.
func (s *Source) Merge(ctx context.Context, pid event.PID, from event.Source, origin int64) error {
	s.runtimes.Add(1)
	defer s.runtimes.Add(-1)
	s.mu.Lock()
	if p := s.tracker.processes[uint32(pid)]; p != nil && s.session == nil {
		p.unlisted = true // a listing cannot tell a finalizer's close, and the runtime can
	}
	s.mu.Unlock()
	var counted int64
	count := func() {
		records := from.Info().Records
		s.records.Add(records - counted)
		counted = records
	}
	defer count()
	whole, closed, offset := event.Time(-1), false, event.Time(origin-s.origin)
	return from.Read(ctx, func(e event.Event) {
		h := e.Head()
		at := h.Time
		switch e := e.(type) {
		case *event.Process:
			return
		case *source.Capability:
			e.Managed, e.Everywhere = append(e.Managed, e.Everywhere...), nil
		}
		if h.Time += offset; h.Time >= whole && !closed {
			whole, closed = s.queue.await(min(h.Time, event.Time(perf.Now()-s.origin)))
			count()
		}
		s.queue.release(h.Time, e)
		h.Time = at
	})
}
