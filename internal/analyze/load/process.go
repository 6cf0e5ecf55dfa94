package load

import (
	"slices"
	"time"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// Process is all that the trace says of one process instance.
type Process struct {
	table.Owner
	Name, CommandLine              string
	Exited, Managed, SawAssemblies bool
	// Attached is true if a live recording joined it as it ran. Its runtime then answers a moment later, at RuntimeSince.
	Attached     bool
	RuntimeSince int64
	// Interpreter is set if it runs Python, Node.js or Java.
	Interpreter *resource.Interpreter
	// Start is 0 for a process that is older than the trace.
	Start      int64
	ExitStatus int32
	// End is its exit, or else the end of its source.
	End    int64
	Window *series.Window
	// Capabilities says how its source could see each resource. It is empty if the process was not a target.
	Capabilities map[string]table.Capability
	// Lost is the most events that may be missing from its source, and CutAt when part of that ran out.
	Lost, CutAt int64
	// Intervals holds when each interval of stack_counts ended.
	Intervals series.Intervals
	// Events counts its opens and closes.
	Events int64
	Groups []*Group
	// Versions holds that of each of its modules that has one, by name.
	Versions map[string]string
	// Heap is nil if it has no snapshot.
	Heap *heap.Heap

	GCs           []table.GC
	Allocations   []table.Allocation
	Finalizations []table.Finalization
	Timers        []table.Timer
	TimerRuns     []table.TimerRun
	Stalls        []table.FinalizerStall
	Samples       []table.ThreadSample
	OSHandles     []table.HandleCount
	TypeCounts    []table.TypeCount
	Quotas        []table.QuotaCount
	Assemblies    []series.Change
	ThreadStacks  map[int64]table.StackID
	PoolStacks    map[table.StackID]bool

	target bool
	// LastSeen is the latest rundown that listed it.
	LastSeen      int64
	byKey         map[table.Group]*Group
	byStack       map[table.StackID]*Group
	assemblyNames map[string]bool
	olderEnds     map[[2]string][]series.Change
}

// Group is the things of one type that one stack opened. Steps and OpenTimes cover the whole trace, and the rest only the Window.
type Group struct {
	table.Group
	Steps []series.Step
	// OpenTimes holds when each outstanding one was opened.
	OpenTimes                      []int64
	Opened, Outstanding, Finalized int64
	// Confirmed counts the outstanding ones that the system listed as open, and ClosesLost those that it did not.
	Confirmed, ClosesLost int64
	Names                 map[string]int64
	// ClosedElsewhere counts those that another process closed, and Children the processes that inherited outstanding ones.
	ClosedElsewhere int64
	Children        []*Process
	// LeftAtExit counts those that an exit or an exec closed, the last of them in ExitInterval.
	LeftAtExit   int64
	ExitInterval int
	// InWindow holds the opens within a window and their closes, if every event was kept.
	InWindow []series.Change
	// Passes holds what the finalizer closed, and when.
	Passes []series.Change
	// StateUnknown holds the timers that have had no time to show whether they still run.
	StateUnknown []table.Timer
	// Lag is how long a close takes to become known.
	Lag int64
	// Objects marks SafeHandles known from allocations and finalizations alone. Their disposal is not seen.
	Objects bool
	// FirstMade is when the first of those was allocated.
	FirstMade int64
}

// LifetimeRounding is how far a Step's Longest may be out, either way. Lives are stored rounded up to a millisecond.
const LifetimeRounding = time.Millisecond / 2

func (p *Process) String() string { return finding.ProcessName(p.Name, p.PID) }

// findRuntimeSince takes the runtime's first event of any kind, since its modules may be listed only when the recording ends.
func (p *Process) findRuntimeSince() {
	for _, gc := range p.GCs {
		p.RuntimeSince = min(p.RuntimeSince, gc.Nanos)
	}
	for _, a := range p.Allocations {
		p.RuntimeSince = min(p.RuntimeSince, a.Nanos)
	}
	for _, timer := range p.Timers {
		p.RuntimeSince = min(p.RuntimeSince, timer.Nanos)
	}
}

// Group finds or adds a group.
func (p *Process) Group(key table.Group) *Group {
	// Nearly every stack has one group, and its id is much quicker to hash.
	if g := p.byStack[key.Stack]; g != nil && g.Group == key {
		return g
	}
	g := p.byKey[key]
	if g == nil {
		g = &Group{Group: key}
		p.byKey[key], p.Groups = g, append(p.Groups, g)
	}
	p.byStack[key.Stack] = g
	return g
}

// AddOutstanding adds one that was never closed, and reports whether it counts in the window.
func (g *Group) AddOutstanding(opened int64, w *series.Window) bool {
	g.OpenTimes = append(g.OpenTimes, opened)
	if !w.Holds(opened) && g.Attribution != table.FromBefore {
		return false
	}
	g.Outstanding++
	g.Opened = max(g.Opened, g.Outstanding+g.Finalized)
	return true
}

func olderKey(kind, typeName string) [2]string {
	if !resource.Named(kind).TypedAtRelease {
		typeName = ""
	}
	return [2]string{kind, typeName}
}

// EndOlder notes the end of things that were older than the trace.
func (p *Process) EndOlder(kind, typeName string, c series.Change) {
	key := olderKey(kind, typeName)
	p.olderEnds[key] = append(p.olderEnds[key], c)
}

// OlderEnds lists the ends of things like a group's that were older than the trace.
func (p *Process) OlderEnds(g *Group) []series.Change {
	return p.olderEnds[olderKey(g.Resource, g.Type)]
}

// Usage is how many of a kind the process had at the end, and its limit, or 0 if it has none that is known.
func (p *Process) Usage(kind *resource.Kind) (open, limit int64) {
	if n := len(p.OSHandles); kind == resource.Handle && n > 0 {
		return p.OSHandles[n-1].Handles, p.OSHandles[n-1].Limit
	}
	return p.usage(kind.Name, kind.Quota, func(g *Group) bool { return g.Resource == kind.Name })
}

// InotifyUsage is Usage for inotify instances. The user's other processes share their limit.
func (p *Process) InotifyUsage() (open, limit int64) {
	return p.usage(resource.InotifyQuota, 0, func(g *Group) bool { return g.Type == resource.InotifyType && g.Attribution != table.LeftInChild })
}

func (p *Process) usage(quotaName string, usual int64, counts func(*Group) bool) (open, limit int64) {
	for _, g := range p.Groups {
		if counts(g) {
			open += int64(len(g.OpenTimes))
		}
	}
	for _, sample := range slices.Backward(p.Quotas) {
		if sample.Resource == quotaName {
			return max(open, sample.Count), sample.Quota
		}
	}
	return open, usual
}

// AtLimit is true if the process can have next to no more of a kind. Without the system's count, some that are older than the trace are unknown.
func (p *Process) AtLimit(kind *resource.Kind) bool {
	const unknownShare, spare = 20, 8
	open, limit := p.Usage(kind)
	return limit > 0 && limit-open <= max(spare, kind.Quota/unknownShare)
}

// Held is true of a group that counts towards its process's total as the trace saw it grow.
func (g *Group) Held() bool {
	return g.Attribution != table.FromBefore && g.Attribution != table.LeftInChild
}

// Snapshots lists the complete heap snapshots in the window.
func (p *Process) Snapshots() []heap.Snapshot {
	if p.Heap == nil {
		return nil
	}
	return slices.DeleteFunc(p.Heap.Whole(), func(s heap.Snapshot) bool { return !p.Window.Holds(s.Nanos) })
}

// ComparedHeap is true if there are snapshots to compare.
func (p *Process) ComparedHeap() bool { return len(p.Snapshots()) > 1 }

// Began is when its source began to watch it.
func (p *Process) Began() int64 { return p.Capabilities[resource.Handle.Name].Nanos }

// OpeningIntervals are the first and the last in which the group opened anything. The first is -1 if it never did.
func (g *Group) OpeningIntervals() (first, last int32) {
	first = -1
	for _, s := range g.Steps {
		if s.Opened == 0 {
			continue
		}
		if first < 0 {
			first = s.Interval
		}
		last = s.Interval
	}
	return first, last
}

// Sampled is true if the system's count of its handles was read often enough to show growth.
func (p *Process) Sampled() bool { return len(p.OSHandles) > 4 }

// SampledMemory is true if its private memory was read as often, and the runtime said how much of that is the managed heap.
func (p *Process) SampledMemory() bool {
	return p.Sampled() && p.OSHandles[0].PrivateBytes > 0 && p.Sees(resource.GCHandle)
}

// ShortLived is true of a process that began and ended within a second.
func (p *Process) ShortLived() bool {
	return p.Exited && p.Start > 0 && p.End-p.Start < int64(time.Second)
}

// WatchedUntil leaves out the seconds that the end rundown takes, during which nothing else is recorded.
func (p *Process) WatchedUntil() int64 {
	if n := len(p.Intervals); n > 0 && p.LastSeen >= p.Intervals[n-1] {
		return min(p.End, p.LastSeen)
	}
	return p.End
}
