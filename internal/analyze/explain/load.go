package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// process is all that the trace says of one process instance.
type process struct {
	table.Owner
	name, runtime string
	exited        bool
	// end is its exit, or else the end of the trace.
	end int64
	// lastSeen is the latest rundown that listed it.
	lastSeen int64
	// intervals holds when each interval of stack_counts ended.
	intervals []int64
	// events counts its opens and closes.
	events  int64
	groups  []*group
	byKey   map[table.Group]*group
	byStack map[table.StackID]*group
	// own and all place each interval in the program's own activity, and in that with the runtime's.
	own, all axis

	gcs           []table.GC
	allocations   []table.Allocation
	finalizations []table.Finalization
	timers        []table.Timer
	timerRuns     []table.TimerRun
	threadStacks  map[int64]table.StackID
	poolStacks    map[table.StackID]bool
	osHandles     []table.HandleCount
	typeCounts    []table.TypeCount
	// olderEnds holds the ends of what was older than the trace.
	olderEnds map[kind][]change
}

// group is the handles, threads or timers of one type that one stack opened.
type group struct {
	table.Group
	steps                                []step
	opened, closed, finalized, disproved int64
	survivors
	// longest is the longest life of those that were closed, and lastClose the end of the last interval with a close.
	longest, lastClose int64
	// unsure is the time before the end in which a close cannot yet be known.
	unsure int64
	// objects marks SafeHandles known from allocations and finalizations alone. Their disposal is not seen.
	objects bool
	passes  []*table.Finalization
	// finalizedAt holds the end of each interval in which the finalizer closed some.
	finalizedAt []int64
	placement
}

// step is a group's count over one interval in which it did something.
type step struct {
	interval, floor, peak, open int32
	opened, closed              int32
}

// survivors sums a group's rows in the unclosed table.
type survivors struct {
	outstanding, confirmed int64
	// afterCut counts those opened once part of a truncated file had run out. Their closes may be in that part.
	afterCut    int64
	first, last int64
	names       map[string]int64
	keeps       []*process
	// born holds when each was opened.
	born []int64
}

// Load reads what a diagnosis needs, which is counts and survivors rather than events.
func Load(r *trace.Reader, options Options) (*Facts, error) {
	f := &Facts{reader: r, manifest: r.Manifest(), options: options, processes: map[table.ProcessKey]*process{}}
	var loading errgroup.Group
	loading.Go(func() (err error) {
		f.stacks, err = stacks.Load(r)
		return err
	})
	return f, errors.Join(f.loadCounts(), loading.Wait())
}

// Stacks returns the trace's stacks, so that a caller can add names between diagnoses.
func (f *Facts) Stacks() *stacks.Set { return f.stacks }

func (f *Facts) loadCounts() error {
	r := f.reader
	err := trace.Scan(r, func(m *table.Mark) { f.marks = append(f.marks, finding.Mark{Name: m.Name, Nanos: m.Nanos}) })
	if err != nil {
		return err
	}
	if f.window, err = f.parseWindow(); err != nil {
		return err
	}
	// Any one of these failing makes the rest pointless, and they fail alike.
	err = cmp.Or(
		trace.Scan(r, func(row *table.Loss) { keep(&f.losses, row) }),
		trace.Scan(r, f.addProcess),
		trace.Scan(r, f.addCount),
		trace.Scan(r, f.addUnclosed),
		trace.Scan(r, f.addThread),
		trace.Scan(r, func(row *table.GC) { keep(&f.process(row.Owner).gcs, row) }),
		trace.Scan(r, func(row *table.Allocation) { keep(&f.process(row.Owner).allocations, row) }),
		trace.Scan(r, func(row *table.Finalization) { keep(&f.process(row.Owner).finalizations, row) }),
		trace.Scan(r, func(row *table.Timer) { keep(&f.process(row.Owner).timers, row) }),
		trace.Scan(r, func(row *table.TimerRun) { keep(&f.process(row.Owner).timerRuns, row) }),
		trace.Scan(r, func(row *table.HandleCount) { keep(&f.process(row.Owner).osHandles, row) }),
		trace.Scan(r, func(row *table.TypeCount) { keep(&f.process(row.Owner).typeCounts, row) }),
	)
	if err == nil && f.window != nil {
		err = f.narrowToWindow()
	}
	for _, p := range f.processes {
		slices.SortFunc(p.gcs, func(a, b table.GC) int { return cmp.Compare(a.Nanos, b.Nanos) })
		p.countTimers(f.window)
		if f.overEventPipe() || !f.manifest.HandleTracing {
			p.countSafeHandles(f.window)
		}
	}
	return err
}

func keep[T any](rows *[]T, row *T) { *rows = append(*rows, *row) }

func (f *Facts) process(owner table.Owner) *process {
	p := f.processes[owner.Process]
	if p == nil {
		p = &process{Owner: owner, end: f.manifest.DurationNanos, byKey: map[table.Group]*group{}, byStack: map[table.StackID]*group{}}
		f.processes[owner.Process] = p
	}
	return p
}

func (p *process) String() string {
	if p.name == "" {
		return fmt.Sprintf("pid %d", p.PID)
	}
	return fmt.Sprintf("%s (pid %d)", p.name, p.PID)
}

func (p *process) group(key table.Group) *group {
	// Nearly every stack has one group, and its id is much quicker to hash.
	if g := p.byStack[key.Stack]; g != nil && g.Group == key {
		return g
	}
	g := p.byKey[key]
	if g == nil {
		g = &group{Group: key}
		p.byKey[key], p.groups = g, append(p.groups, g)
	}
	p.byStack[key.Stack] = g
	return g
}

func (f *Facts) addProcess(row *table.Process) {
	p := f.process(row.Owner)
	p.name, p.runtime = cmp.Or(row.Name, p.name), cmp.Or(row.Runtime, p.runtime)
	if row.Op == table.OpEnd {
		p.exited, p.end = true, row.Nanos
	} else if row.Runtime == "" {
		p.lastSeen = row.Nanos
	}
}

func (f *Facts) addCount(row *table.StackCount) {
	p := f.process(row.Owner)
	// Intervals are numbered as they are first met, so no number in a file sizes an allocation.
	if last := len(p.intervals) - 1; last < 0 || int(row.Interval) > last {
		p.intervals = append(p.intervals, row.Nanos)
	}
	g := p.group(row.Group)
	closed := row.ClosedCode + row.ClosedFinalizer + row.ClosedOther
	p.events += row.Opened + closed
	g.opened += row.Opened
	g.closed += closed
	g.disproved += row.ClosedLost
	if closed > 0 {
		g.longest, g.lastClose = max(g.longest, row.LongestMillis*int64(time.Millisecond)), row.Nanos
		if row.Attribution == table.FromBefore {
			p.endOlder(kindOf(row.Resource, row.Type), row.Nanos, closed)
		}
	}
	if row.ClosedFinalizer > 0 && f.window.holds(row.Nanos) {
		g.finalized += row.ClosedFinalizer
		g.finalizedAt = append(g.finalizedAt, row.Nanos)
	}
	// Steps are most of the memory, and append would double them.
	if n := len(g.steps); n == cap(g.steps) {
		g.steps = append(make([]step, 0, n+n/4+8), g.steps...)
	}
	g.steps = append(g.steps, step{
		int32(len(p.intervals) - 1), int32(row.Floor), int32(row.Peak), int32(row.Open), int32(row.Opened), int32(closed),
	})
}

func (f *Facts) addUnclosed(row *table.Unclosed) {
	if row.Attribution != table.FromBefore && !f.window.holds(row.Nanos) {
		return
	}
	s := &f.process(row.Owner).group(row.Group).survivors
	s.add(row.Nanos)
	if row.Confirmed {
		s.confirmed++
	} else if f.cutBefore(row.Nanos) {
		s.afterCut++
	}
	if row.Name != "" {
		if s.names == nil {
			s.names = map[string]int64{}
		}
		s.names[row.Name]++
	}
	if kept := f.processes[row.Keeps]; kept != nil {
		s.keeps = append(s.keeps, kept)
	}
}

func (f *Facts) cutBefore(nanos int64) bool {
	return !f.manifest.Complete && !f.overEventPipe() &&
		slices.ContainsFunc(f.losses, func(l table.Loss) bool { return l.Cause == "truncated" && l.Nanos < nanos })
}

func (s *survivors) add(born int64) {
	if s.outstanding++; s.outstanding == 1 {
		s.first, s.last = born, born
	}
	s.first, s.last, s.born = min(s.first, born), max(s.last, born), append(s.born, born)
}

func (f *Facts) addThread(row *table.Thread) {
	p := f.process(row.Owner)
	if p.threadStacks == nil {
		p.threadStacks, p.poolStacks = map[int64]table.StackID{}, map[table.StackID]bool{}
	}
	if row.Op == table.OpStart {
		p.threadStacks[row.TID] = row.Stack
	}
	switch stack, started := p.threadStacks[row.TID]; {
	case started && row.Role == table.RolePool:
		p.poolStacks[stack] = true
	case !started && row.Op == table.OpEnd:
		p.endOlder(kindOf(resource.Thread.Name, ""), row.Nanos, 1)
	}
}
