package detect

import (
	"math"
	"slices"

	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/resource"
)

// history gathers what the judge needs to know of a cluster. Its spans are valid until the next call.
func (p *Process) history(c *Cluster) judge.History {
	g := c.Groups[0]
	kind := resource.Named(g.Resource)
	h := judge.History{
		MinCount: c.Trend.MinCount, Finalized: c.Finalized, ClosesLost: c.ClosesLost, Lost: p.Lost,
		MaybeClosed: min(c.Outstanding-c.Confirmed, c.AfterCut+p.Lost), NotYetCollected: p.notYetCollected(c), AtLimit: p.AtLimit(kind),
	}
	if g.Objects || len(p.Intervals) == 0 {
		return h
	}
	p.spans = p.sum(p.spans, c.Groups)
	h.Spans, h.Preexisting = p.spans, p.preexisting[typeOf(g)]
	for _, g := range c.Groups {
		h.OpenTimes, h.Lag = append(h.OpenTimes, g.OpenTimes...), max(h.Lag, g.Lag)
	}
	for _, opened := range h.OpenTimes {
		h.Spans[p.Intervals.At(opened)].Outstanding++
	}
	sharpenLifetimes(h.Spans)
	p.countReplaced(h.Spans, c.Groups)
	h.Spans = append(h.Spans, series.Sample(h.Spans.Last().End, h.Spans.Last().Open))
	p.activity[g.Origin].Weigh(h.Spans, func(s *series.Span) int64 {
		// What is released only at the end is not outstanding, but has piled up all the same.
		if len(h.OpenTimes) < judge.MinForSite {
			return max(0, s.Opened-s.Closed)
		}
		return s.Outstanding
	})
	if exec, found := p.execInterval(c); found {
		h.Spans = h.Spans[:exec+1]
	}
	if p.Window != nil {
		h = h.Between(p.Window.From, p.Window.To)
	}
	return h
}

// execInterval finds the exec that closed all that a cluster had left. The work after that is another program's.
func (p *Process) execInterval(c *Cluster) (interval int, found bool) {
	for _, g := range c.Groups {
		if g.LeftAtExit < int64(len(g.OpenTimes)) {
			return 0, false
		}
		interval = max(interval, g.ExitInterval)
	}
	return interval, interval > 0 && interval < len(p.Intervals)-1
}

// countReplaced adds the closes of other things of the same type, whose place these may be taking.
func (p *Process) countReplaced(spans series.Series, groups []*frames.Group) {
	for _, end := range p.OlderEnds(groups[0].Group) {
		spans[p.Intervals.At(end.Nanos)].Replaced += int64(end.By)
	}
	for i, n := range p.drained[typeOf(groups[0])] {
		spans[i].Replaced += n
	}
	for _, g := range groups {
		for _, s := range drain(g) {
			spans[s.Interval].Replaced = max(0, spans[s.Interval].Replaced-int64(s.Closed))
		}
	}
}

// sharpenLifetimes takes back the rounding of lifetimes where the counts allow, since a tight loop is over within a millisecond.
// No life reaches back past a moment at which only outstanding ones were open.
func sharpenLifetimes(spans series.Series) {
	var kept, drained int64
	for i := range spans {
		s := &spans[i]
		s.Longest = min(s.Longest, max(s.End-drained, s.Longest-int64(load.LifetimeRounding)))
		if s.Open <= kept+s.Outstanding {
			drained = s.End
		} else if i > 0 && s.Floor <= kept {
			drained = spans[i-1].End
		}
		kept += s.Outstanding
	}
}

// notYetCollected counts the outstanding ones that no collection has had the chance to release through their owners.
func (p *Process) notYetCollected(c *Cluster) int64 {
	switch g := c.Groups[0]; {
	case float64(c.Finalized) >= c.Trend.MinCount:
		// Where the finalizer does close them, the rest may have been promoted.
		return c.Outstanding - p.Outlived(c, OldestGeneration)
	case g.Managed && resource.Named(g.Resource).Finalizable:
		return c.Outstanding - p.Outlived(c, 0)
	}
	return 0
}

// Outlived counts the outstanding ones that stayed open through a collection of at least a generation.
func (p *Process) Outlived(c *Cluster, generation int32) int64 {
	for _, gc := range slices.Backward(p.GCs) {
		if gc.Generation >= generation {
			return c.OpenedBetween(math.MinInt64, gc.Nanos)
		}
	}
	return 0
}

// sameWorkWentOn is true if the stacks that were at work while a cluster's outstanding ones came did much more afterwards.
// That is how a pool fills. Work that only began afterwards says nothing of the cluster.
func (p *Process) sameWorkWentOn(c *Cluster) bool {
	const leastShare, laterRatio = 0.15, 2
	first, last := int32(p.Intervals.At(c.First)), int32(p.Intervals.At(c.Last))
	beside, later := -c.Outstanding, int64(0)
	for _, g := range p.Groups {
		var during, edge, after int64
		for _, s := range g.Steps {
			switch {
			case s.Interval > last:
				after += int64(s.Opened)
			case s.Interval == last:
				edge += int64(s.Opened)
			case s.Interval >= first:
				during += int64(s.Opened)
			}
		}
		if during > 0 && g.Origin != frames.Bookkeeping {
			beside += during + edge
			later += after
		}
	}
	return float64(beside) >= leastShare*float64(c.Outstanding) && later >= laterRatio*beside
}
