// Package load reads what an analysis needs of a stored trace, which is counts and outstanding ones rather than events.
package load

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
	"leaktrace/trace"

	"golang.org/x/sync/errgroup"
)

// Trace is a stored trace in memory.
type Trace struct {
	*trace.Reader
	Stacks *stacks.Set
	// Programs answers what only the processes' assemblies can.
	Programs *program.Set
	Heaps    []*heap.Heap
	// Processes are in the order of their keys.
	Processes []*Process
	Losses    []table.Loss
	Marks     []finding.Mark
	Window    *series.Window
	byKey     map[table.ProcessKey]*Process
}

// Read loads a trace. From and to, each a mark's name, a time since the start or empty, make its Window. Find may be nil.
func Read(r *trace.Reader, owners stacks.Ownership, from, to string, find program.Finder) (*Trace, error) {
	t := &Trace{Reader: r, byKey: map[table.ProcessKey]*Process{}}
	var loading errgroup.Group
	loading.Go(func() (err error) {
		if t.Stacks, err = stacks.Load(r); err == nil {
			t.Programs, err = program.Load(r, t.Stacks, owners, find)
		}
		return err
	})
	if err := cmp.Or(t.readCounts(from, to), loading.Wait()); err != nil {
		return nil, err
	}
	var err error
	t.Heaps, err = heap.Open(r, owners, t.Programs)
	for _, h := range t.Heaps {
		t.Process(table.Owner{Process: h.Key, PID: h.PID}).Heap = h
	}
	return t, err
}

func (t *Trace) readCounts(from, to string) error {
	r := t.Reader
	err := trace.Scan(r, func(m *table.Mark) { t.Marks = append(t.Marks, finding.Mark{Name: m.Name, Nanos: m.Nanos}) })
	if err != nil {
		return err
	}
	if t.Window, err = t.parseWindow(from, to); err != nil {
		return err
	}
	// Any one of these failing makes the rest pointless, and they fail alike.
	err = cmp.Or(
		trace.Scan(r, func(row *table.Loss) { keep(&t.Losses, row) }),
		trace.Scan(r, t.addProcess),
		trace.Scan(r, func(row *table.Capability) { t.Process(row.Owner).Capabilities[row.Resource] = *row }),
		trace.Scan(r, t.addCount),
		trace.Scan(r, t.addUnclosed),
		trace.Scan(r, t.addThread),
		trace.Scan(r, t.addModule),
		trace.Scan(r, func(row *table.GC) { keep(&t.Process(row.Owner).GCs, row) }),
		trace.Scan(r, func(row *table.Allocation) { keep(&t.Process(row.Owner).Allocations, row) }),
		trace.Scan(r, func(row *table.Finalization) { keep(&t.Process(row.Owner).Finalizations, row) }),
		trace.Scan(r, func(row *table.Timer) { keep(&t.Process(row.Owner).Timers, row) }),
		trace.Scan(r, func(row *table.TimerRun) { keep(&t.Process(row.Owner).TimerRuns, row) }),
		trace.Scan(r, func(row *table.FinalizerStall) { keep(&t.Process(row.Owner).Stalls, row) }),
		trace.Scan(r, func(row *table.ThreadSample) { keep(&t.Process(row.Owner).Samples, row) }),
		trace.Scan(r, func(row *table.HandleCount) { keep(&t.Process(row.Owner).OSHandles, row) }),
		trace.Scan(r, func(row *table.QuotaCount) { keep(&t.Process(row.Owner).Quotas, row) }),
		trace.Scan(r, func(row *table.TypeCount) { keep(&t.Process(row.Owner).TypeCounts, row) }),
		t.countInWindow(),
	)
	t.Processes = slices.SortedFunc(maps.Values(t.byKey), func(a, b *Process) int { return cmp.Compare(a.Process, b.Process) })
	t.inferCapabilities()
	for _, p := range t.Processes {
		slices.SortFunc(p.GCs, func(a, b table.GC) int { return cmp.Compare(a.Nanos, b.Nanos) })
		t.applyCapabilities(p)
		p.findRuntimeSince()
		p.Interpreter = cmp.Or(p.Interpreter, resource.InterpreterNamed(p.Name))
	}
	return err
}

func keep[T any](rows *[]T, row *T) { *rows = append(*rows, *row) }

// Process returns the process that a row is about.
func (t *Trace) Process(owner table.Owner) *Process {
	p := t.byKey[owner.Process]
	if p == nil {
		p = &Process{
			Owner: owner, End: t.Manifest().DurationNanos, Window: t.Window, Capabilities: map[string]table.Capability{},
			byKey: map[table.Group]*Group{}, byStack: map[table.StackID]*Group{}, assemblyNames: map[string]bool{},
			ThreadStacks: map[int64]table.StackID{}, PoolStacks: map[table.StackID]bool{}, olderEnds: map[[2]string][]series.Change{},
		}
		m := t.Manifest()
		p.Attached = len(m.Inputs) == 0 && m.Settings["pid"]+m.Settings["name"]+m.Settings["all"] != ""
		t.byKey[owner.Process] = p
	}
	return p
}

func (t *Trace) addProcess(row *table.Process) {
	p := t.Process(row.Owner)
	p.Name, p.CommandLine = cmp.Or(row.Name, p.Name), cmp.Or(p.CommandLine, row.CommandLine)
	// A process that runs a new program is known by the last.
	if row.Name != "" && row.CommandLine != "" {
		p.CommandLine = row.CommandLine
	}
	if row.Op == table.OpStart {
		p.Start = row.Nanos
	}
	p.target, p.Managed = p.target || row.Target, p.Managed || row.Runtime != ""
	if row.Op == table.OpEnd {
		p.Exited, p.End, p.ExitStatus = true, row.Nanos, row.ExitStatus
	} else if row.Runtime == "" {
		p.LastSeen = row.Nanos
	}
}

func (t *Trace) addCount(row *table.StackCount) {
	p := t.Process(row.Owner)
	// Intervals are numbered as they are first met, so no number in a file sizes an allocation.
	if int(row.Interval) >= len(p.Intervals) || p.Intervals == nil {
		p.Intervals = append(p.Intervals, row.Nanos)
	}
	g, closed := p.Group(row.Group), row.ClosedCode+row.ClosedFinalizer+row.ClosedOther
	p.Events += row.Opened + closed
	g.ClosesLost += row.ClosedLost
	if row.ClosedExit > 0 {
		g.LeftAtExit += row.ClosedExit
		g.ExitInterval = len(p.Intervals) - 1
	}
	if closed > 0 && row.Attribution == table.FromBefore {
		p.EndOlder(row.Resource, row.Type, series.Change{Nanos: row.Nanos, By: int32(closed)})
	}
	if t.Window.Holds(row.Nanos) {
		g.Opened, g.ClosedElsewhere = g.Opened+row.Opened, g.ClosedElsewhere+row.ClosedOther
		if g.Finalized += row.ClosedFinalizer; row.ClosedFinalizer > 0 {
			g.Passes = append(g.Passes, series.Change{Nanos: row.Nanos, By: int32(row.ClosedFinalizer)})
		}
	}
	// Steps are most of the memory, and append would double them.
	if n := len(g.Steps); n == cap(g.Steps) {
		g.Steps = append(make([]series.Step, 0, n+n/4+8), g.Steps...)
	}
	g.Steps = append(g.Steps, series.Step{
		Interval: int32(len(p.Intervals) - 1), Floor: int32(row.Floor), Peak: int32(row.Peak), Open: int32(row.Open),
		Opened: int32(row.Opened), Closed: int32(closed),
		Longest: float32(max(0, time.Duration(row.LongestMillis)*time.Millisecond-LifetimeRounding)),
	})
}

func (t *Trace) addUnclosed(row *table.Unclosed) {
	g := t.Process(row.Owner).Group(row.Group)
	if !g.AddOutstanding(row.Nanos, t.Window) {
		return
	}
	if row.Confirmed {
		g.Confirmed++
	}
	name := row.Name
	// A Process handle is named after the process that it keeps.
	if kept := t.byKey[row.Keeps]; kept != nil && row.Attribution == table.LeftInChild {
		g.Children = append(g.Children, kept)
	} else if kept != nil {
		if name = cmp.Or(kept.Name, kept.String()); kept.Exited {
			name += " (exited)"
		}
	}
	if name != "" {
		if g.Names == nil {
			g.Names = map[string]int64{}
		}
		g.Names[name]++
	}
}

func (t *Trace) addThread(row *table.Thread) {
	p := t.Process(row.Owner)
	if row.Op == table.OpStart {
		p.ThreadStacks[row.TID] = row.Stack
	}
	switch stack, started := p.ThreadStacks[row.TID]; {
	case started && row.Role == table.RolePool:
		p.PoolStacks[stack] = true
	case !started && row.Op == table.OpEnd:
		p.EndOlder(resource.Thread.Name, "", series.Change{Nanos: row.Nanos, By: 1})
	}
}

// RuntimeImage matches the file names of the .NET runtimes.
var RuntimeImage = regexp.MustCompile(`(?i)^(clr|coreclr|mscorwks|hostfxr|hostpolicy)\.dll$|^lib(coreclr|hostfxr|hostpolicy)\.so$`)

// exitTime is how long before its end a process unloads every assembly.
const exitTime = int64(time.Second)

// addModule leaves out the first load of each file, of which a program has only so many.
func (t *Trace) addModule(row *table.Module) {
	p := t.Process(row.Owner)
	if row.ManagedID != 0 && !p.SawAssemblies {
		p.SawAssemblies, p.RuntimeSince = true, row.Nanos
	}
	if row.Version != "" {
		if p.Versions == nil {
			p.Versions = map[string]string{}
		}
		p.Versions[row.Name] = row.Version
	}
	p.Managed = p.Managed || p.SawAssemblies || RuntimeImage.MatchString(row.Name)
	p.Interpreter = cmp.Or(p.Interpreter, resource.InterpreterNamed(row.Name))
	switch generated := !strings.ContainsAny(row.Path, `/\`); {
	case row.ManagedID == 0:
	case row.Op == table.OpStart && (generated || p.assemblyNames[row.Name]):
		p.Assemblies = append(p.Assemblies, series.Change{Nanos: row.Nanos, By: 1})
	case row.Op == table.OpEnd && (!p.Exited || row.Nanos < p.End-exitTime):
		p.Assemblies = append(p.Assemblies, series.Change{Nanos: row.Nanos, By: -1})
	default:
		p.assemblyNames[row.Name] = true
	}
}

// UnaskedSnapshots is true of a launch that took heap snapshots by default.
func (t *Trace) UnaskedSnapshots() bool { return t.Manifest().Settings["snapshots-unasked"] != "" }
