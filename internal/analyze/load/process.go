package load

import (
	"cmp"
	"slices"
	"time"

	"leaktrace/internal/analyze/judge"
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
	// Start is 0 for a process that is older than the trace.
	Start      int64
	ExitStatus int32
	// End is its exit, or else the end of its source.
	End    int64
	Window *Window
	// Sights says how its source could see each resource. It is empty if the process was not a target.
	Sights map[string]table.Sight
	// Lost is the most events that may be missing from its source, and CutAt when part of that ran out.
	Lost, CutAt int64
	// Intervals holds when each interval of stack_counts ended.
	Intervals []int64
	// Events counts its opens and closes.
	Events int64
	Groups []*Group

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
	Assemblies    []Change
	ThreadStacks  map[int64]table.StackID
	PoolStacks    map[table.StackID]bool

	target bool
	// lastSeen is the latest rundown that listed it.
	lastSeen      int64
	byKey         map[table.Group]*Group
	byStack       map[table.StackID]*Group
	assemblyNames map[string]bool
	olderEnds     map[[2]string][]Change
}

// Group is the things of one type that one stack opened. Steps and Born cover the whole trace, and the rest only the Window.
type Group struct {
	table.Group
	Steps []Step
	// Born holds when each survivor was opened.
	Born                           []int64
	Opened, Outstanding, Finalized int64
	// Confirmed counts the survivors that the system listed as open, and Disproved those that it did not.
	Confirmed, Disproved int64
	Names                map[string]int64
	// ClosedElsewhere counts those that another process closed, and Heirs the children in which survivors were left.
	ClosedElsewhere int64
	Heirs           []*Process
	// Passes holds what the finalizer closed, and when.
	Passes []Change
	// Untold holds the timers that have had no time to show whether they still run.
	Untold []table.Timer
	// Lag is how long a close takes to become known.
	Lag int64
	// Objects marks SafeHandles known from allocations and finalizations alone. Their disposal is not seen.
	Objects bool
	// FirstMade is when the first of those was allocated.
	FirstMade int64
}

// Step is a group's count over one interval in which it did something.
type Step struct {
	Interval, Floor, Peak, Open, Opened, Closed int32
	Longest                                     float32
}

// LifeRounding is how far a Step's Longest may be out, either way. Lives are stored rounded up to a millisecond.
const LifeRounding = time.Millisecond / 2

// Change moves a count at a moment.
type Change struct {
	Nanos int64
	By    int32
}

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

// Survive adds a survivor, and reports whether it counts in the window.
func (g *Group) Survive(born int64, w *Window) bool {
	g.Born = append(g.Born, born)
	if !w.Holds(born) && g.Attribution != table.FromBefore {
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

func (p *Process) endOlder(kind, typeName string, c Change) {
	key := olderKey(kind, typeName)
	p.olderEnds[key] = append(p.olderEnds[key], c)
}

// OlderEnds lists the ends of things like a group's that were older than the trace.
func (p *Process) OlderEnds(g *Group) []Change { return p.olderEnds[olderKey(g.Resource, g.Type)] }

// IntervalAt is the interval that holds a time, or the last one.
func (p *Process) IntervalAt(nanos int64) int {
	i, _ := slices.BinarySearch(p.Intervals, nanos)
	return min(i, len(p.Intervals)-1)
}

// StepsOf lays changes over the process's intervals.
func (p *Process) StepsOf(changes []Change) (steps []Step) {
	if p.Intervals == nil {
		return nil
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(a.Nanos, b.Nanos) })
	var open int32
	for _, c := range changes {
		if i := int32(p.IntervalAt(c.Nanos)); steps == nil || steps[len(steps)-1].Interval != i {
			steps = append(steps, Step{Interval: i, Floor: open, Peak: open})
		}
		s := &steps[len(steps)-1]
		open += c.By
		s.Floor, s.Peak, s.Open = min(s.Floor, open), max(s.Peak, open), open
		s.Opened, s.Closed = s.Opened+max(0, c.By), s.Closed+max(0, -c.By)
	}
	return steps
}

// Usage is how many of a kind the process had at the end, and its limit, or 0 if it has none that is known.
func (p *Process) Usage(kind *resource.Kind) (open, limit int64) {
	if n := len(p.OSHandles); kind == resource.Handle && n > 0 {
		return p.OSHandles[n-1].Handles, p.OSHandles[n-1].Limit
	} else if kind.Quota == 0 {
		return 0, 0
	}
	for _, g := range p.Groups {
		if g.Resource == kind.Name {
			open += int64(len(g.Born))
		}
	}
	for _, sample := range slices.Backward(p.Quotas) {
		if sample.Resource == kind.Name {
			return max(open, sample.Count), sample.Quota
		}
	}
	return open, kind.Quota
}

// AtLimit is true if the process can have next to no more of a kind. Without the system's count, some that are older than the trace are unknown.
func (p *Process) AtLimit(kind *resource.Kind) bool {
	const unknownShare = 20
	open, limit := p.Usage(kind)
	return limit > 0 && limit-open <= max(judge.Some, kind.Quota/unknownShare)
}

// Held is true of a group that counts towards its process's total as the trace saw it grow.
func (g *Group) Held() bool {
	return g.Attribution != table.FromBefore && g.Attribution != table.LeftInChild
}
