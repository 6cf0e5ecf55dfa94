package etw

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"leaktrace/event"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/windows/evntrace"
	"leaktrace/internal/source/windows/wire"
)

const (
	runtimeKeywords = clr.KeywordGC | clr.KeywordGCHandles | clr.KeywordLoader | clr.KeywordJIT | clr.KeywordEndEnumeration |
		clr.KeywordThreading | clr.KeywordILMaps | clr.KeywordTypes | clr.KeywordTypeNames | clr.KeywordSurvival | clr.KeywordStackWalk
	rundownKeywords = clr.KeywordLoader | clr.KeywordJIT | clr.KeywordThreading | clr.KeywordILMaps

	// forgetTypes is the time that a runtime gets to forget which types it has named.
	forgetTypes = 100 * time.Millisecond
	// rundownPatience is how long a rundown may be silent. A suspended process never answers.
	rundownPatience = 5 * time.Second
)

// The events that name a call site: allocations, SetGCHandle, ThreadCreating and ModuleLoad; and the arming of a timer.
// The kernel walks the stack of each. The runtime adds a walk of its own to allocations and module loads, but not to SetGCHandle.
var (
	runtimeStackEvents   = []uint16{10, 20, 32, 30, 70, 152}
	frameworkStackEvents = []uint16{150}
)

func request(provider wire.Provider, level uint8, keywords uint64, stackEvents ...uint16) evntrace.Request {
	return evntrace.Request{Provider: evntrace.GUID(provider.GUID()), Level: level, Keywords: keywords, StackEvents: stackEvents}
}

func (o *Options) everything() bool { return o.PID == 0 && o.Name == "" && o.ChildrenOf == 0 }

// runtimeRequests lists what is wanted of each .NET provider, in the order to ask.
func (o *Options) runtimeRequests() []evntrace.Request {
	keywords := uint64(runtimeKeywords)
	if o.EveryAllocation {
		keywords |= clr.KeywordEveryAllocation
	} else if o.AdaptiveAllocation {
		keywords |= clr.KeywordAdaptiveAllocation
	}
	if !o.everything() {
		keywords |= clr.KeywordPrecompiled // or a target that exits lists only its jitted methods
	}
	requests := []evntrace.Request{
		request(wire.Runtime, clr.LevelVerbose, keywords, runtimeStackEvents...),
		request(wire.Framework, clr.LevelInformational, clr.KeywordTimers, frameworkStackEvents...),
	}
	if o.ChildrenOf == 0 {
		requests = append(requests, request(wire.Rundown, clr.LevelVerbose, rundownKeywords|clr.KeywordStartRundown))
	}
	return requests
}

func (o *Options) runtimeFilter() evntrace.Filter {
	switch {
	case o.PID != 0:
		return evntrace.Filter{PIDs: []uint32{uint32(o.PID)}}
	case o.Name != "":
		// Windows knows only executables, and the shared host may be running the named assembly.
		return evntrace.Filter{Executables: []string{source.Stem(o.Name) + ".exe", "dotnet.exe"}}
	}
	return evntrace.Filter{}
}

func (s *Session) enableRuntime() error {
	filter := s.options.runtimeFilter()
	// .NET Framework up to 4.6.2 forgets which types it has named only when no session at all asks for them.
	if s.options.ChildrenOf == 0 && s.main.session.Enable(request(wire.Runtime, clr.LevelInformational, clr.KeywordGC), filter) == nil {
		time.Sleep(forgetTypes)
	}
	var absent []evntrace.Request
	for _, r := range s.options.runtimeRequests() {
		if s.options.PID != 0 && !s.hosts(r.Provider) {
			absent = append(absent, r)
		}
		if err := s.main.session.Enable(r, filter); err != nil {
			return fmt.Errorf("the .NET events were refused, which at most eight trace sessions may take (see `logman query -ets`): %w", err)
		}
	}
	go s.enableLate(absent, filter)
	return nil
}

func (s *Session) hosts(provider evntrace.GUID) bool {
	pids, _ := evntrace.Hosts(provider) // if they cannot be listed now, they are asked for again
	return slices.Contains(pids, uint32(s.options.PID))
}

// enableLate asks again of each provider that the target registers later, since Windows does not keep a filter by pid.
func (s *Session) enableLate(absent []evntrace.Request, filter evntrace.Filter) {
	for len(absent) > 0 {
		select {
		case <-s.stopping.Done():
			return
		case <-time.After(flushInterval):
		}
		absent = slices.DeleteFunc(absent, func(r evntrace.Request) bool {
			return s.hosts(r.Provider) && s.main.session.Enable(r, filter) == nil
		})
	}
}

// ListManagedCode has each .NET target name its methods, the precompiled ones too, and
// waits until all have. It belongs just before Stop. After an error some frames may lack names.
func (s *Session) ListManagedCode(ctx context.Context) error {
	targets, err := s.managedTargets()
	if err != nil {
		return err
	}
	keywords := uint64(rundownKeywords | clr.KeywordEndRundown)
	if !s.options.everything() {
		keywords |= clr.KeywordPrecompiled // tens of megabytes for each process on .NET Framework
	}
	var silent []uint32
	for pids := range slices.Chunk(targets, evntrace.MaxPIDs) {
		s.rundown.Expect(pids)
		if err := s.main.session.Enable(request(wire.Rundown, clr.LevelVerbose, keywords), evntrace.Filter{PIDs: pids}); err != nil {
			return err
		}
		var waiting []uint32
		err := s.main.await(ctx, rundownPatience, func() (records int64, done bool) {
			records, waiting = s.rundown.Progress()
			waiting = stillManaged(waiting)
			return records, len(waiting) == 0
		})
		if err != nil && !errors.Is(err, errSilent) {
			return err
		}
		silent = append(silent, waiting...)
	}
	if len(silent) > 0 {
		return fmt.Errorf("no list of methods came from the .NET processes %v", silent)
	}
	return nil
}

func managedProcesses() ([]uint32, error) { return evntrace.Hosts(evntrace.GUID(wire.Runtime.GUID())) }

// stillManaged drops the processes that are known to have exited.
func stillManaged(pids []uint32) []uint32 {
	running, err := managedProcesses()
	return slices.DeleteFunc(pids, func(pid uint32) bool { return err == nil && !slices.Contains(running, pid) })
}

// managedTargets lists the running .NET processes that the options pick.
func (s *Session) managedTargets() ([]uint32, error) {
	pids, err := managedProcesses()
	if err != nil {
		return nil, fmt.Errorf("listing the .NET processes: %w", err)
	}
	if s.options.ChildrenOf != 0 && len(pids) > 0 {
		s.settleFamily()
	}
	return slices.DeleteFunc(pids, func(pid uint32) bool { return !s.picks(pid) }), nil
}

// settleFamily waits for the starts and ends that are still in Windows' buffers.
func (s *Session) settleFamily() {
	_ = s.main.session.Flush() // the timer does the same, only later
	time.Sleep(pollInterval)
}

// DescendantPIDs lists the running processes that Options.ChildrenOf started, directly or not.
func (s *Session) DescendantPIDs() []event.PID {
	s.settleFamily()
	return slices.Sorted(maps.Keys(s.family.Running(uint32(s.options.ChildrenOf))))
}

func (s *Session) picks(pid uint32) bool {
	switch o := &s.options; {
	case o.PID != 0:
		return pid == uint32(o.PID)
	case o.Name != "":
		// A process that hides these, or has gone, matches no name.
		p := &process.Process{Pid: int32(pid)}
		executable, _ := p.Name()
		commandLine, _ := p.Cmdline()
		return source.HasName(o.Name, executable, commandLine)
	case o.ChildrenOf != 0:
		return s.family.Descends(pid, uint32(o.ChildrenOf))
	}
	return true
}
