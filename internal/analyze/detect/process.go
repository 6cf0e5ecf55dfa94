package detect

import (
	"slices"

	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/table"
)

// OldestGeneration is that of a full collection.
const OldestGeneration = 2

// Process is a process with its groups placed. It is not safe for concurrent use.
type Process struct {
	*load.Process
	Trace  *load.Trace
	Groups []*frames.Group
	// OwnSites names the program's frame in each allocation stack, or holds "" if it has none.
	OwnSites map[table.StackID]string

	// activity is the program's own, and then anyone's.
	activity [frames.Bookkeeping]series.Activity
	// drained counts, by type and interval, the closes at stacks that have stopped opening.
	drained map[typeKey][]int64
	// preexisting counts, by type, the outstanding ones that are older than the trace.
	preexisting map[typeKey]int64
	// spans is reused from one history to the next.
	spans series.Series
}

type typeKey struct{ resource, name string }

func typeOf(g *frames.Group) typeKey { return typeKey{g.Resource, g.Type} }

// NewProcess measures what the sites of a process are judged against.
func NewProcess(t *load.Trace, loaded *load.Process, groups []*frames.Group) *Process {
	p := &Process{
		Process: loaded, Trace: t, Groups: groups, OwnSites: map[table.StackID]string{},
		drained: map[typeKey][]int64{}, preexisting: map[typeKey]int64{},
	}
	for _, a := range p.Allocations {
		if _, known := p.OwnSites[a.Stack]; known {
			continue
		}
		p.OwnSites[a.Stack] = ""
		if g := p.SiteOf(a.Stack); g.Origin == frames.Program {
			p.OwnSites[a.Stack] = g.Site()
		}
	}
	p.activity[frames.Program] = p.measureActivity(true)
	p.activity[frames.Library] = p.measureActivity(false)
	for _, g := range groups {
		if g.Attribution == table.FromBefore {
			p.preexisting[typeOf(g)] += g.Outstanding
		}
		for _, s := range drain(g) {
			if p.drained[typeOf(g)] == nil {
				p.drained[typeOf(g)] = make([]int64, len(p.Intervals))
			}
			p.drained[typeOf(g)][s.Interval] += int64(s.Closed)
		}
	}
	return p
}

// Program is what the process's assemblies say.
func (p *Process) Program() *program.Program { return p.Trace.Programs.Of(p.Owner) }

// SiteOf finds the site of a stack that opened nothing, such as an allocation's.
func (p *Process) SiteOf(stack table.StackID) *frames.Group {
	return frames.Of(p.Trace.Stacks.Stack(stack))
}

func (p *Process) measureActivity(ownOnly bool) series.Activity {
	opens := make([]float64, len(p.Intervals)+1)
	for _, g := range p.Groups {
		// Where kernel handles have no stacks, any of them may be the program's.
		own := g.Origin == frames.Program || g.Calls == nil && g.Resource == resource.Handle.Name
		if g.Origin == frames.Bookkeeping || !g.Held() || ownOnly && !own {
			continue
		}
		for _, s := range g.Steps {
			opens[s.Interval] += float64(s.Opened)
		}
	}
	allocated := map[int64]float64{}
	for _, a := range p.Allocations {
		if ownOnly && p.OwnSites[a.Stack] == "" {
			a.Bytes = 0
		}
		allocated[a.Nanos] += float64(a.Bytes)
	}
	return series.NewActivity(p.Intervals, opens, allocated)
}

// drain returns the steps that followed a group's last open, if they went on for a while. Things may be passing from it to
// another site, as connections do from the line that connects to the one that reconnects. A life that ends an interval later is no drain.
func drain(g *frames.Group) []series.Step {
	_, last := g.OpeningIntervals()
	from := slices.IndexFunc(g.Steps, func(s series.Step) bool { return s.Interval > last+1 })
	if from < 0 || g.Attribution != table.FromEvent {
		return nil
	}
	return g.Steps[from:]
}

// Series sums some groups over the process's intervals.
func (p *Process) Series(groups []*frames.Group) series.Series { return p.sum(nil, groups) }

func (p *Process) sum(reuse series.Series, groups []*frames.Group) series.Series {
	counts := make([][]series.Step, len(groups))
	for i, g := range groups {
		counts[i] = g.Steps
	}
	return p.Intervals.Sum(reuse, counts...)
}

// SeriesInWindow counts only what a cluster opened in the window, as far as the trace can tell that from the rest.
func (p *Process) SeriesInWindow(c *Cluster) series.Series {
	var changes []series.Change
	for _, g := range c.Groups {
		changes = append(changes, g.InWindow...)
	}
	switch {
	case changes != nil:
		return p.Intervals.Sum(nil, p.Intervals.Steps(changes))
	case c.Finalized > 0:
		return p.Series(c.Groups).Within(p.Window)
	}
	return p.Series([]*frames.Group{p.OnlyOutstanding(c.Groups[0], c.OpenTimes)})
}

// TotalOf is the count of all of a kind that the trace saw opened.
func (p *Process) TotalOf(kind *resource.Kind) series.Series {
	return p.Series(Filter(p.Groups, func(g *frames.Group) bool { return g.Resource == kind.Name && g.Held() }))
}

// OnlyOutstanding makes a group, placed like another, of nothing but outstanding ones that were opened at some times.
func (p *Process) OnlyOutstanding(like *frames.Group, times []int64) *frames.Group {
	g := *like
	g.Group = &load.Group{Group: like.Group.Group}
	var changes []series.Change
	for _, nanos := range times {
		if g.AddOutstanding(nanos, p.Window) {
			changes = append(changes, series.Change{Nanos: nanos, By: 1})
		}
	}
	g.Steps = p.Intervals.Steps(changes)
	return &g
}
