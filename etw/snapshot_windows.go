package etw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shirou/gopsutil/v4/mem"
	"github.com/shirou/gopsutil/v4/process"

	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/windows/evntrace"
	"leaktrace/internal/source/windows/live"
	"leaktrace/internal/source/windows/wire"
)

const (
	dumpKeywords = clr.KeywordGC | clr.KeywordTypes | clr.KeywordTypeNames | clr.KeywordHeapDump | clr.KeywordCollect
	// dumpPatience is how long a dump may be silent, as it is while a large heap is marked.
	dumpPatience = 2 * time.Minute
	// answerTime is how long a runtime gets to begin its collection before it is asked again.
	answerTime = time.Second

	minDumpMiB, maxDumpMiB = 64, 2048
)

var heapGUID = evntrace.GUID{Data1: 0xb83f20d9, Data2: 0x6c15, Data3: 0x4a7e, Data4: [8]byte{0x8d, 0x03, 0x5e, 0xa9, 0x47, 0xf2, 0x1b, 0x6c}}

// Snapshot pauses each .NET target in turn for a full collection, and adds a dump of its heap to the stream.
func (s *Session) Snapshot(ctx context.Context) error {
	heaps, err := s.Heaps()
	if err == nil && len(heaps) == 0 {
		return source.ErrNoHeap
	}
	for pid := range heaps {
		_, dumpErr := s.SnapshotOf(ctx, pid)
		err = errors.Join(err, dumpErr)
	}
	return err
}

// Heaps lists the running .NET targets, with what their events say of each heap's size.
func (s *Session) Heaps() (map[event.PID]clr.HeapSize, error) {
	if s.options.everything() {
		return nil, errors.New("a heap snapshot would pause every .NET process on the machine; record one process, one name or one command")
	}
	if reason := s.missed[resource.GCHandle.Name]; reason != "" {
		return nil, fmt.Errorf("%w: %s", source.ErrNoHeap, reason)
	}
	targets, err := s.managedTargets()
	heaps := map[event.PID]clr.HeapSize{}
	for _, pid := range targets {
		heaps[event.PID(pid)] = s.heaps.Size(pid)
	}
	return heaps, err
}

// SnapshotOf is Snapshot for one of the Heaps. It returns the time for which that process was paused.
func (s *Session) SnapshotOf(ctx context.Context, pid event.PID) (time.Duration, error) {
	s.dumping.Lock()
	defer s.dumping.Unlock()
	if s.stopping.Err() != nil {
		return 0, errors.Join(errEnded, source.ErrNoHeap)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.stopping, func() { cancel(errEnded) })()
	dump, err := s.dumpHeap(ctx, uint32(pid))
	if err != nil {
		return 0, fmt.Errorf("heap snapshot of process %d: %w", pid, err)
	}
	return time.Duration(s.clock.Time(dump.End) - s.clock.Time(dump.Start)), nil
}

// dumpHeap uses a session of its own, so that the burst cannot crowd out handle
// events, and the keyword that forces collections is on for one process and one moment.
func (s *Session) dumpHeap(ctx context.Context, pid uint32) (live.DumpProgress, error) {
	defer s.dump.Forget()
	size := dumpMiB(pid)
	config := evntrace.Config{Name: heapName, GUID: heapGUID, Mode: evntrace.ModePagedMemory, MinMiB: size, MaxMiB: size}
	l, err := s.startLogger(config, s.window.Open(now(), true), s.dump.ObserveDump)
	if err != nil {
		return live.DumpProgress{}, err
	}
	err = awaitDump(ctx, l, pid, &s.dump)
	// A loss dated inside the collection is what marks the snapshot as partial.
	stopErr := l.stop(func() wire.Ticks {
		if dump := s.dump.Progress(); dump.End != 0 {
			return dump.Start + (dump.End-dump.Start)/2
		}
		return now()
	})
	return s.dump.Progress(), errors.Join(err, stopErr)
}

// awaitDump asks until the runtime takes notice, since one that is still starting ignores the request.
func awaitDump(ctx context.Context, l *logger, pid uint32, dump *live.Dump) error {
	ask := func() error {
		return l.session.Enable(request(wire.Runtime, clr.LevelInformational, dumpKeywords), evntrace.Filter{PIDs: []uint32{pid}})
	}
	began := time.Now()
	dump.Expect(pid, now())
	askErr, asked := ask(), began
	err := l.await(ctx, dumpPatience, func() (records int64, done bool) {
		progress := dump.Progress()
		// A runtime that is only slow answers every request, so they grow rarer.
		if !progress.Begun && time.Since(asked) > max(answerTime, asked.Sub(began)/2) {
			askErr, asked = ask(), time.Now()
		}
		exited := len(stillManaged([]uint32{pid})) == 0
		return progress.Records, askErr != nil || progress.End != 0 || exited
	})
	if err = cmp.Or(askErr, err); err == nil && dump.Progress().End == 0 {
		return fmt.Errorf("it exited first: %w", source.ErrNoHeap)
	}
	return err
}

// dumpMiB sizes the buffers to hold a whole dump, which comes faster than it can be read.
// A heap of the smallest objects makes a dump of about twice its size.
func dumpMiB(pid uint32) uint32 {
	size := uint64(maxDumpMiB)
	if used, err := (&process.Process{Pid: int32(pid)}).MemoryInfo(); err == nil {
		size = min(size, 2*used.VMS>>20)
	}
	if machine, err := mem.VirtualMemory(); err == nil {
		size = min(size, machine.Available/4>>20)
	}
	return uint32(max(size, minDumpMiB))
}
