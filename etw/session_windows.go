package etw

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/windows"

	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/source/windows/evntrace"
	"leaktrace/internal/source/windows/live"
	"leaktrace/internal/source/windows/reorder"
	"leaktrace/internal/source/windows/wire"
)

// The names are fixed, so that a crash leaves at most one of each behind and the next run finds it.
const (
	mainName = "leaktrace"
	heapName = "leaktrace-heap"
	// Only an administrator can make a pipe under this prefix, so no other user can take the name first.
	ownerName = `\\.\pipe\ProtectedPrefix\Administrators\leaktrace-session`
)

// windowMiB bounds the records that wait to be put in order.
const windowMiB = 256

var mainConfig = evntrace.Config{
	Name: mainName, Mode: evntrace.ModeSystemLogger, MinMiB: 64, MaxMiB: 256,
	GUID:  evntrace.GUID{Data1: 0x5d1c7a0e, Data2: 0x3b64, Data3: 0x4f0b, Data4: [8]byte{0x9a, 0x52, 0x71, 0xc8, 0x0e, 0x6d, 0x24, 0xb1}},
	Flags: evntrace.FlagProcess | evntrace.FlagThread | evntrace.FlagImageLoad | evntrace.FlagNoSysConfig,
}

// Options say what a Session records. Kernel events always come from the whole machine.
type Options struct {
	// At most one of PID, Name (an executable's or an entry assembly's) and ChildrenOf picks the .NET
	// processes that are traced, listed and snapshotted. Windows cannot filter by parent, so with ChildrenOf,
	// as with none of the three, every .NET process sends events. With Name, so does every dotnet.exe.
	PID        event.PID
	Name       string
	ChildrenOf event.PID
	// Types asks for the handle events of these object types. Others may arrive too.
	Types []string
	// EveryAllocation adds an event for each object that a .NET process started from now on allocates.
	EveryAllocation bool
	// AdaptiveAllocation does so for up to about 100 objects of each type a second.
	AdaptiveAllocation bool
}

// Session is a live recording of handles, GDI and USER objects, processes, threads, modules and the .NET runtime.
// It is an event.Source whose events run a few seconds behind. A machine has one at a time.
type Session struct {
	options   Options
	info      event.Info
	clock     wire.Clock
	types     map[uint16]string
	owner     windows.Handle
	reclaimed bool

	window  *reorder.Window
	losses  live.Losses
	records atomic.Int64
	rundown live.Rundown
	dump    live.Dump
	family  live.Family
	heaps   live.Heaps
	missed  map[string]string
	main    *logger

	// dumping is held for as long as the heap session may exist.
	dumping sync.Mutex
	// stopping ends when Stop is called, and stopped is closed when it is over.
	stopping context.Context
	stop     context.CancelFunc
	stopped  chan struct{}
	// hurried is set if Stop was given a deadline.
	hurried atomic.Bool
}

// Start begins recording; the caller must Read and Stop. Without an administrator's rights the error is an fs.ErrPermission.
func Start(options Options) (*Session, error) {
	types, err := evntrace.ObjectTypes()
	if err != nil {
		return nil, fmt.Errorf("listing the handle types: %w", err)
	}
	if options.Types, err = live.SpellTypes(options.Types, slices.Collect(maps.Values(types))); err != nil {
		return nil, err
	}
	s := &Session{options: options, types: types, missed: map[string]string{}, window: reorder.New(windowMiB), stopped: make(chan struct{})}
	if err := s.claim(); err != nil {
		return nil, err
	}
	s.clock, s.info = wire.Clock{Origin: now(), Frequency: evntrace.Frequency()}, describeMachine()
	s.losses.Span = s.clock.Span(flushInterval)
	if s.main, err = s.startLogger(mainConfig, s.window.Open(now(), false), s.observe); err != nil {
		return nil, errors.Join(err, windows.CloseHandle(s.owner))
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	if err = s.enableHandles(); err != nil {
		return nil, errors.Join(err, s.Stop(context.Background()))
	}
	s.miss(s.enableRuntime(), resource.GCHandle, resource.Timer, resource.Object, resource.Assembly)
	s.miss(s.enableGUI(), resource.GDI, resource.User)
	return s, nil
}

// miss notes why an optional part failed. The kernel's events are recorded all the same.
func (s *Session) miss(err error, kinds ...*resource.Kind) {
	for _, kind := range kinds {
		if err != nil {
			s.missed[kind.Name] = err.Error()
		}
	}
}

// Missed says why each resource that is not being recorded, such as "gdi", is not.
func (s *Session) Missed() map[string]string { return maps.Clone(s.missed) }

// Abandon stops Windows' sessions, which would outlive a process that is about to exit without Stop.
func (s *Session) Abandon() {
	var stops sync.WaitGroup
	for _, name := range []string{heapName, mainName} {
		stops.Go(func() { _, _ = evntrace.StopNamed(name) }) // the next recording stops what is left
	}
	stops.Wait()
}

func now() wire.Ticks { return wire.Ticks(evntrace.Now()) }

func describeMachine() event.Info {
	info := event.Info{Start: time.Now(), Format: "etw", Kernel: true, HandleTracing: true}
	v := windows.RtlGetVersion()
	info.OS = fmt.Sprintf("Windows %d.%d.%d", v.MajorVersion, v.MinorVersion, v.BuildNumber)
	info.Host, _ = os.Hostname() // a trace does without
	return info
}

var errTaken = errors.New("another leaktrace is recording on this machine, and its session was left alone; stop it or wait for it to end")

// claim makes this process the owner of the session names. Nobody connects to
// the pipe: it only has to exist for exactly as long as its creator is recording.
func (s *Session) claim() (err error) {
	const mode = windows.PIPE_ACCESS_INBOUND | windows.FILE_FLAG_FIRST_PIPE_INSTANCE
	s.owner, err = windows.CreateNamedPipe(windows.StringToUTF16Ptr(ownerName), mode, windows.PIPE_REJECT_REMOTE_CLIENTS, 1, 0, 0, 0, nil)
	denied := errors.Is(err, windows.ERROR_ACCESS_DENIED)
	switch {
	case errors.Is(err, windows.ERROR_PIPE_BUSY), denied && windows.GetCurrentProcessToken().IsElevated():
		return errTaken
	case err != nil:
		return os.NewSyscallError("CreateNamedPipe", err)
	}
	for _, name := range []string{heapName, mainName} {
		found, err := evntrace.StopNamed(name)
		if err != nil {
			err = fmt.Errorf("stopping any session that a crash left (to do it by hand: logman stop %s -ets): %w", name, err)
			return errors.Join(err, windows.CloseHandle(s.owner))
		}
		s.reclaimed = s.reclaimed || found
	}
	return nil
}

// StopAbandoned stops the sessions of a leaktrace that has just been killed. It leaves those of a running one alone.
func StopAbandoned() {
	// Windows closes a dying process's handles one by one.
	for range 20 {
		s := new(Session)
		err := s.claim()
		if err == nil {
			_ = windows.CloseHandle(s.owner)
		}
		if !errors.Is(err, errTaken) {
			return
		}
		time.Sleep(pollInterval)
	}
}

// Reclaimed reports whether Start had to stop a session that a crashed leaktrace had left running.
func (s *Session) Reclaimed() bool { return s.reclaimed }

// enableHandles sets the mask last, so that no handle event is without its stack or escapes the filter.
func (s *Session) enableHandles() error {
	object, thread := evntrace.GUID(wire.Object.GUID()), evntrace.GUID(wire.Thread.GUID())
	// A close's stack is what tells a finalizer's close from the program's.
	err := s.main.session.SetStackEvents([]evntrace.ClassicEvent{
		{EventGuid: object, Type: wire.OpCreateHandle}, {EventGuid: object, Type: wire.OpCloseHandle},
		{EventGuid: object, Type: wire.OpDuplicateHandle}, {EventGuid: thread, Type: wire.OpStart},
	})
	if err != nil {
		return fmt.Errorf("asking the kernel for call stacks: %w", err)
	}
	if n := len(s.options.Types); n > 0 && n <= evntrace.MaxTypeTags {
		_ = s.main.session.FilterTypes(s.options.Types) // undocumented, and it only saves work
	}
	if err := s.main.session.SetMasks(evntrace.Masks{0: mainConfig.Flags, wire.HandleMaskWord: wire.HandleMaskBit}); err != nil {
		return fmt.Errorf("switching on handle events, which a Windows container does not allow: %w", err)
	}
	return nil
}

func (s *Session) observe(r *wire.Record) bool {
	if r.Provider == wire.Rundown {
		s.rundown.Observe(r)
	}
	s.dump.ObserveCollection(r)
	s.family.Observe(r)
	s.heaps.Observe(r)
	return true
}

// Info describes the recording so far.
func (s *Session) Info() event.Info {
	info := s.info
	info.Records = s.records.Load()
	return info
}

// Stop ends the session, which makes the kernel list every open handle, and waits for the last
// record. If ctx ends first, the rest is given up and Read reports a truncated stream. If ctx has
// a deadline, Read returns within a second of Stop. Call it once.
func (s *Session) Stop(ctx context.Context) error {
	_, hurried := ctx.Deadline()
	s.hurried.Store(hurried)
	s.stop()
	done := make(chan error, 1)
	go func() {
		err := s.main.stop(now)
		s.dumping.Lock()
		defer s.dumping.Unlock()
		done <- errors.Join(err, windows.CloseHandle(s.owner))
	}()
	defer close(s.stopped)
	defer s.window.Close()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return nil
	}
}
