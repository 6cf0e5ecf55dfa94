package dotnet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// No event marks a timer's disposal, and a timer's id is not its address. So what the heap shows of timers is matched by other signs.

// withUnknownTimers handles a site that keeps arming periodic timers, where no snapshot can say what became of them.
// Whatever would be listed if they were all still armed is not ruled out. Those that wait for a starved pool have not stopped.
func (d detector) withUnknownTimers(c detect.Candidate) detect.Candidate {
	armed := unknownTimers(&c, func(t table.Timer) bool { return t.PeriodMillis > 0 })
	if 3*int64(len(armed)) <= c.Opened || c.Decision().Verdict() == judge.Leak || d.ComparedHeap() {
		return c
	}
	armed = append(armed, c.Cluster.OpenTimes...)
	if 2*int64(len(armed)) <= c.Opened || !d.NewCluster([]*frames.Group{d.OnlyOutstanding(c.Main, armed)}).Listed() {
		return c
	}
	outlived := unknownTimers(&c, func(t table.Timer) bool {
		return t.PeriodMillis > 0 && t.LastFired-t.Nanos >= int64(t.PeriodMillis)*int64(time.Millisecond)
	})
	c.Outstanding, c.Lasting = int64(len(armed)), c.Outstanding+int64(len(outlived))
	c.Evidence = []judge.Evidence{judge.Evidence{Source: judge.Events}.With(judge.TimerStateUnknown, true)}
	return d.recognised(c)
}

func isOwnTimers(c detect.Candidate) bool {
	return c.Kind == resource.Timer && c.Main.Origin == frames.Program
}

// unknownTimers lists when some timers were armed that have not shown whether they still run.
func unknownTimers(c *detect.Candidate, wanted func(table.Timer) bool) (armed []int64) {
	if !isOwnTimers(*c) {
		return nil
	}
	for _, g := range c.Cluster.Groups {
		for _, t := range detect.Filter(g.StateUnknown, wanted) {
			armed = append(armed, t.Nanos)
		}
	}
	return armed
}

// withArmedTimers finds the timers of each listed site in the heap: by where they were made, by what they call, or as the only ones left.
func (d detector) withArmedTimers(graph *heap.Graph, candidates []detect.Candidate) []detect.Candidate {
	candidates = slices.Clone(candidates)
	unmatched := func(c detect.Candidate) bool { return c.IsListedSite(resource.Timer) && c.Held.Bytes == nil }
	if !slices.ContainsFunc(candidates, unmatched) {
		return candidates
	}
	armed := graph.Timers()
	// The snapshot must have come late enough to hold the site's timers.
	only := func(large func(heap.Timers) bool) func(*detect.Candidate, heap.Timers) bool {
		return func(c *detect.Candidate, t heap.Timers) bool {
			alone := large(t) && len(detect.Filter(armed, large)) == 1 && len(detect.Filter(candidates, unmatched)) == 1
			return alone && d.firingBefore(c, graph.Snapshot.Nanos) >= judge.MinForSite
		}
	}
	for _, matches := range []func(*detect.Candidate, heap.Timers) bool{
		func(c *detect.Candidate, t heap.Timers) bool {
			return c.Site.Site() != "" && d.SiteOf(t.Stack).Site() == c.Site.Site()
		},
		func(c *detect.Candidate, t heap.Timers) bool { return t.Stack == 0 && runsIn(c.Main, t.Target) },
		only(func(t heap.Timers) bool { return t.Stack == 0 && t.Count >= judge.MinForSite && t.Target != "" }),
		only(func(t heap.Timers) bool { return t.Stack == 0 && t.Count >= judge.MinForSite }),
	} {
		for i, c := range candidates {
			found := detect.Filter(armed, func(t heap.Timers) bool { return unmatched(c) && matches(&c, t) })
			if found == nil {
				continue
			}
			// Where allocations are sampled, most of a site's timers have no stack.
			its := func(t heap.Timers) bool {
				return slices.ContainsFunc(found, func(m heap.Timers) bool { return m.Target == t.Target && (t.Stack == 0 || t.Stack == m.Stack) })
			}
			candidates[i] = withTimers(c, graph, detect.Filter(armed, its))
			armed = slices.DeleteFunc(armed, its)
		}
	}
	return candidates
}

func (d detector) firingBefore(c *detect.Candidate, nanos int64) int {
	return len(detect.Filter(d.Timers, func(t table.Timer) bool { return t.Nanos < nanos && t.Firings > 1 && c.Cluster.Covers(t.Stack) }))
}

// runsIn is true if a site is a method of a type. A nested type's name lacks what encloses it.
func runsIn(g *frames.Group, typeName string) bool {
	typeName, _, _ = strings.Cut(typeName, "`")
	return typeName != "" && len(g.Path) > 0 && strings.Contains("."+g.Path[0].Function, "."+typeName+".")
}

func withTimers(c detect.Candidate, graph *heap.Graph, timers []heap.Timers) detect.Candidate {
	slices.SortStableFunc(timers, func(a, b heap.Timers) int { return cmp.Compare(b.Count, a.Count) })
	bytes, path := graph.HeldByTimers(timers)
	c.Held = detect.Held{TargetType: timers[0].Target, RootPath: path, Bytes: &bytes, Snapshot: graph.Snapshot.Number}
	for _, t := range timers {
		c.Held.Armed += t.Count
	}
	// Events only infer that a timer still runs, and the heap knows.
	c.Outstanding = max(c.Outstanding, min(c.Opened, c.Held.Armed))
	// Timers that are older than the trace are not in the finding.
	bytes = bytes * min(c.Outstanding, c.Held.Armed) / c.Held.Armed
	return c.With(judge.Events, judge.FewArmed, c.Cluster.Trend.Growing() && c.Held.Armed < judge.MinForSnapshots)
}

// atArmingSite ties timers that pile up in the runtime's queue to the site that armed them.
func (d detector) atArmingSite(c detect.Candidate, sites []detect.Candidate) detect.Candidate {
	g := c.Growth
	for _, site := range sites {
		// Timers of the framework's type have no target of their own.
		holds := site.Held.TargetType == g.Type || !g.Own && 2*site.Outstanding >= g.Counts.Rise()
		if site.Held.Armed > 0 && holds {
			c.Repeats = site.Cluster
			return c
		}
	}
	armed := func(site detect.Candidate) int64 { return d.armedBetween(&site, g.Counts[0].End, g.Counts.Last().End) }
	placed := c.Site.Line().Function != ""
	fitting := detect.Filter(detect.Filter(sites, isOwnTimers), func(site detect.Candidate) bool {
		if placed {
			return armed(site) > 0 && slices.ContainsFunc(c.Site.Related, site.Blames)
		}
		return armed(site) >= g.Counts.Rise() || detect.Similar(armed(site), g.Counts.Rise())
	})
	if fitting == nil || !c.Decision().Listed() {
		return c
	}
	// A time-out is armed for each request too, but does not repeat.
	if repeating := detect.Filter(fitting, d.repeats); repeating != nil {
		fitting = repeating
	}
	site := slices.MinFunc(fitting, func(a, b detect.Candidate) int { return cmp.Compare(armed(a), armed(b)) })
	c.Repeats = site.Cluster
	if !placed {
		c.Site.Inference, c.Site.Count = detect.FromArming, armed(site)
	}
	return c.With(judge.Snapshots, judge.OneShot, !d.repeats(site) && !site.Decision().Listed())
}

func (d detector) repeats(site detect.Candidate) bool {
	return slices.ContainsFunc(d.Timers, func(t table.Timer) bool { return (t.PeriodMillis > 0 || t.Firings > 1) && site.Cluster.Covers(t.Stack) })
}

func (d detector) armedBetween(site *detect.Candidate, from, to int64) (armed int64) {
	if !d.repeats(*site) {
		return int64(len(unknownTimers(site, func(t table.Timer) bool { return t.Nanos > from && t.Nanos < to })))
	}
	// A starved pool can silence any of them, so all count.
	for _, s := range d.Series(site.Cluster.Groups).Within(&series.Window{From: from + 1, To: to - 1}) {
		armed += s.Opened
	}
	return armed
}
