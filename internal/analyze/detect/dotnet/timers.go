package dotnet

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// A timer has stopped once it is this many periods and a second overdue. A starved pool runs callbacks late.
const overduePeriods = 3

// countTimers gives each timer group the count of its timers that were firing repeatedly. No event marks a timer's disposal.
func countTimers(p *load.Process) {
	changes, waiting, longest := map[*load.Group][]series.Change{}, map[*load.Group][]int64{}, map[*load.Group]int64{}
	until, armed := p.WatchedUntil(), armings{}
	starved := slices.ContainsFunc(p.Timers, func(t table.Timer) bool { return t.LateNanos-pausedAfter(p, t.Nanos) >= table.StarvedWait })
	for _, t := range p.Timers {
		attribution := table.FromEvent
		if t.Older {
			attribution = table.FromBefore
		}
		g := p.Group(table.Group{Owner: p.Owner, Resource: resource.Timer.Name, Type: "Timer", Stack: t.Stack, Attribution: attribution})
		if !t.Older {
			armed[g] = append(armed[g], t.Nanos)
		}
		period := max((t.LastFired-t.FirstFired)/max(1, t.Firings-1), int64(t.PeriodMillis)*int64(time.Millisecond))
		grace := overduePeriods*period + int64(time.Second)
		fires := t.LastFired+grace+pausedAfter(p, t.LastFired) >= until
		if t.Firings < 2 || starved && !fires && !t.Older {
			waiting[g], g.StateUnknown = append(waiting[g], t.Nanos), append(g.StateUnknown, t)
			continue
		}
		if changes[g] = append(changes[g], series.Change{Nanos: t.Nanos, By: 1}); fires {
			g.AddOutstanding(t.Nanos, p.Window)
			continue
		}
		changes[g] = append(changes[g], series.Change{Nanos: t.LastFired, By: -1})
		longest[g], g.Lag = max(longest[g], t.LastFired+period-t.Nanos), max(g.Lag, grace)
		if t.Older {
			p.EndOlder(g.Resource, "", series.Change{Nanos: t.LastFired, By: 1})
		}
	}
	// The newest timers count as the older ones of their stack turned out, if four in five of those still fire.
	keepsFiring := func(g *load.Group) bool {
		// In a starved pool those whose state is unknown are of every age, so there some of the old ones must be seen to fire.
		if starved && !hasOldOutstanding(g) {
			return false
		}
		return g.Outstanding > 0 && g.Outstanding*5 >= (g.Opened-int64(len(waiting[g])))*4
	}
	// A stack that has only the newest is its predecessor's once the JIT has recompiled the site.
	tookOver := func(g *load.Group) bool {
		if len(changes[g]) > 0 {
			return false
		}
		before := armed.predecessor(g)
		return before != nil && keepsFiring(before)
	}
	for _, g := range p.Groups {
		if g.Resource != resource.Timer.Name {
			continue
		}
		if keepsFiring(g) || tookOver(g) {
			for _, nanos := range waiting[g] {
				g.AddOutstanding(nanos, p.Window)
				changes[g] = append(changes[g], series.Change{Nanos: nanos, By: 1})
			}
			g.StateUnknown = nil
		}
		layOutTimers(p, g, changes[g], longest[g])
	}
}

// layOutTimers replaces a group's steps. Every arming is work, even that of a timer which never counted as open.
func layOutTimers(p *load.Process, g *load.Group, changes []series.Change, longest int64) {
	for _, s := range g.Steps {
		changes = append(changes, series.Change{Nanos: p.Intervals[s.Interval]})
	}
	work := g.Steps
	g.Steps = p.Intervals.Steps(changes)
	for i := range g.Steps {
		if g.Steps[i].Longest = float32(longest); len(work) > 0 && work[0].Interval == g.Steps[i].Interval {
			g.Steps[i].Opened, work = work[0].Opened, work[1:]
		}
	}
}

// hasOldOutstanding is true if several outstanding ones are older than half of those whose state is unknown.
func hasOldOutstanding(g *load.Group) bool {
	const several = 3
	opened := slices.Sorted(slices.Values(g.OpenTimes))
	return len(g.StateUnknown) == 0 || len(opened) >= several && opened[several-1] < g.StateUnknown[len(g.StateUnknown)/2].Nanos
}

// armings holds when each group armed its timers.
type armings map[*load.Group][]int64

// predecessor finds the stack that g replaced. One recompilation replaces all the stacks of a loop, and keeps their order.
func (a armings) predecessor(g *load.Group) *load.Group {
	ended := a.ordered(slices.Max, func(other *load.Group) bool { return isLastBefore(a[other], a[g]) })
	if len(ended) == 0 {
		return nil
	}
	begun := a.ordered(slices.Min, func(other *load.Group) bool { return isLastBefore(a[ended[len(ended)-1]], a[other]) })
	if len(begun) != len(ended) {
		return nil
	}
	return ended[slices.Index(begun, g)]
}

func (a armings) ordered(moment func([]int64) int64, wanted func(*load.Group) bool) []*load.Group {
	groups := slices.DeleteFunc(slices.Collect(maps.Keys(a)), func(g *load.Group) bool { return !wanted(g) })
	slices.SortFunc(groups, func(x, y *load.Group) int {
		return cmp.Or(cmp.Compare(moment(a[x]), moment(a[y])), cmp.Compare(x.Stack, y.Stack))
	})
	return groups
}

// isLastBefore is true if some armings began when earlier ones ended, after a pause of at most three of theirs.
func isLastBefore(earlier, later []int64) bool {
	if len(later) == 0 || len(earlier) < 2 {
		return false
	}
	first, last := slices.Min(earlier), slices.Max(earlier)
	pause := slices.Min(later) - last
	return pause > 0 && pause <= overduePeriods*(last-first)/int64(len(slices.Compact(slices.Sorted(slices.Values(earlier)))))
}

// pausedAfter sums the last minute's blocking collections, during which no timer fires.
func pausedAfter(p *load.Process, nanos int64) (paused int64) {
	for _, gc := range slices.Backward(p.GCs) {
		if gc.Nanos <= max(nanos, p.End-int64(time.Minute)) {
			break
		} else if !gc.Background {
			paused += gc.DurationNanos
		}
	}
	return paused
}
