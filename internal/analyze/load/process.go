package load

import (
	"cmp"
	"slices"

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

// Change moves a count at a moment.
type Change struct {
	Nanos int64
	By    int32
}

func (p *Process) String() string { return finding.ProcessName(p.Name, p.PID) }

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

// Usage is the system's last count of the process's handles, and its limit, or 0 if it has none that is known.
func (p *Process) Usage() (open, limit int64) {
	if len(p.OSHandles) == 0 {
		return 0, 0
	}
	last := p.OSHandles[len(p.OSHandles)-1]
	return last.Handles, last.Limit
}
