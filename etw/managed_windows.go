package etw

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/windows/evntrace"
	"leaktrace/internal/source/windows/wire"
)

const (
	runtimeKeywords = clr.KeywordGC | clr.KeywordGCHandles | clr.KeywordLoader | clr.KeywordJIT | clr.KeywordEndEnumeration |
		clr.KeywordThreading | clr.KeywordILMaps | clr.KeywordTypes | clr.KeywordTypeNames | clr.KeywordSurvival | clr.KeywordStackWalk
	rundownKeywords = clr.KeywordLoader | clr.KeywordJIT | clr.KeywordThreading | clr.KeywordILMaps

	// rundownPatience is how long a rundown may be silent. A suspended process never answers.
	rundownPatience = 5 * time.Second
)

// The events that name a call site: allocations, SetGCHandle, ThreadCreating and ModuleLoad; and the arming of a timer.
// The runtime's get a stack both from the kernel and from the runtime, since either walk can fail.
var (
	runtimeStackEvents   = []uint16{10, 20, 32, 30, 70, 152}
	frameworkStackEvents = []uint16{150}
)

func request(provider wire.Provider, level uint8, keywords uint64, stackEvents ...uint16) evntrace.Request {
	return evntrace.Request{Provider: evntrace.GUID(provider.GUID()), Level: level, Keywords: keywords, StackEvents: stackEvents}
}

func (o *Options) everything() bool { return o.PID == 0 && o.Name == "" && o.ChildrenOf == 0 }

func (s *Session) enableRuntime() error {
	keywords := uint64(runtimeKeywords)
	if s.options.EveryAllocation {
		keywords |= clr.KeywordEveryAllocation
	} else if s.options.AdaptiveAllocation {
		keywords |= clr.KeywordAdaptiveAllocation
	}
	requests := []evntrace.Request{
		request(wire.Runtime, clr.LevelVerbose, keywords, runtimeStackEvents...),
		request(wire.Framework, clr.LevelInformational, clr.KeywordTimers, frameworkStackEvents...),
	}
	if s.options.ChildrenOf == 0 {
		requests = append(requests, request(wire.Rundown, clr.LevelVerbose, rundownKeywords|clr.KeywordStartRundown))
	}
	filter := evntrace.Filter{Executable: s.options.Name}
	if s.options.PID != 0 {
		filter.PIDs = []uint32{uint32(s.options.PID)}
	}
	for _, r := range requests {
		if err := s.main.session.Enable(r, filter); err != nil {
			return fmt.Errorf("switching on .NET events, which at most eight trace sessions may take (see `logman query -ets`): %w", err)
		}
	}
	return nil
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
	return slices.DeleteFunc(pids, func(pid uint32) bool { return !s.options.picks(&process.Process{Pid: int32(pid)}) }), nil
}

func (o *Options) picks(p *process.Process) bool {
	switch {
	case o.PID != 0:
		return p.Pid == int32(o.PID)
	case o.Name != "":
		name, err := p.Name()
		return err == nil && strings.EqualFold(name, o.Name)
	case o.ChildrenOf != 0:
		return descends(p, int32(o.ChildrenOf))
	}
	return true
}

// descends follows parent ids. A parent younger than its child is a stranger that has reused the id.
func descends(p *process.Process, ancestor int32) bool {
	const maxGenerations = 64
	for range maxGenerations {
		parent, err := p.Parent()
		if err != nil {
			return false
		}
		born, childErr := p.CreateTime()
		parentBorn, parentErr := parent.CreateTime()
		if childErr != nil || parentErr != nil || parentBorn > born {
			return false
		}
		if parent.Pid == ancestor {
			return true
		}
		p = parent
	}
	return false
}
