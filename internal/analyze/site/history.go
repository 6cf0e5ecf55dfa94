package site

import (
	"maps"
	"slices"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
)

// leastBytesPerOpen is the least allocation that counts for as much work as opening something.
const leastBytesPerOpen = 4 << 10

// ownShare is the work that one more open at the judged site counts for.
const ownShare = 0.06

// togetherRatio is how many times longer than their starting a pool's workers then run.
const togetherRatio = 10

// OldestGeneration is that of a full collection.
const OldestGeneration = 2

// measureWork counts opens and allocations. Closes would only count the same work again, and add the shutdown.
func (p *Process) measureWork(set *stacks.Set) {
	n := len(p.Intervals)
	p.work = [...][]float64{make([]float64, n+1), make([]float64, n+1)}
	for _, g := range p.Groups {
		// Where kernel handles have no stacks, any of them may be the program's.
		own := g.Author == ByProgram || g.Calls == nil && g.Resource == resource.Handle.Name
		for _, s := range g.Steps {
			for author := range p.work {
				if g.Author != ByNoise && g.Held() && (own || Author(author) == ByLibrary) {
					p.work[author][s.Interval] += float64(s.Opened)
				}
			}
		}
	}
	allocated := [...]map[int64]float64{{}, {}}
	for _, a := range p.Allocations {
		if _, known := p.OwnSites[a.Stack]; !known {
			p.OwnSites[a.Stack] = ""
			if g := Of(set.Stack(a.Stack)); g.Author == ByProgram {
				p.OwnSites[a.Stack] = g.Site()
			}
		}
		if allocated[ByLibrary][a.Nanos] += float64(a.Bytes); p.OwnSites[a.Stack] != "" {
			allocated[ByProgram][a.Nanos] += float64(a.Bytes)
		}
	}
	ends := slices.Sorted(maps.Keys(allocated[ByLibrary]))
	for author, work := range p.work {
		p.quiet[author] = p.addQuietWork(work, ends, allocated[author])
	}
}

// addQuietWork counts what was allocated while nothing was opened, at the rate of exchange seen while things were.
// Allocations are summed too coarsely to share out among the intervals that did open something.
func (p *Process) addQuietWork(work []float64, ends []int64, allocated map[int64]float64) (quiet []float64) {
	quiet, alongside, from := make([]float64, len(work)), 0.0, 0
	for _, end := range ends {
		to, _ := slices.BinarySearch(p.Intervals, end+1)
		if sum(work[from:to]) > 0 || work[to] > 0 && p.briefBeside(to, ends) {
			alongside += allocated[end]
		} else {
			quiet[to] += allocated[end]
		}
		from = to
	}
	rate := max(leastBytesPerOpen, alongside/max(1, sum(work)))
	for interval, bytes := range quiet {
		quiet[interval] = bytes / rate
		work[interval] += quiet[interval]
	}
	return quiet
}

// briefBeside is true of an interval that is shorter than the usual time between two sums of allocations, and so holds no lull that they could show.
func (p *Process) briefBeside(interval int, ends []int64) bool {
	return interval > 0 && (p.Intervals[interval]-p.Intervals[interval-1])*int64(len(ends)-1) < ends[len(ends)-1]-ends[0]
}

// weighWork sets each span's work as one site sees it.
func (p *Process) weighWork(h *judge.History, author Author) {
	work, quiet := p.work[author], p.quiet[author]
	var opens, weighed float64
	for i := range h.Spans {
		// What a site piles up is bound to keep pace with itself, so it counts for little beside any other work.
		s := &h.Spans[i]
		piled := s.Kept
		if len(h.Born) < judge.Some {
			piled = max(0, s.Opened-s.Closed)
		}
		s.Work = max(0, work[i]-quiet[i]-float64(piled)) + ownShare*float64(piled)
		opens, weighed = opens+work[i]-quiet[i], weighed+s.Work
	}
	// Quiet work was priced in opens, so it is marked down with them. Otherwise one short lull would outweigh the whole run.
	for i := range h.Spans {
		h.Spans[i].Work += quiet[i] * min(1, weighed/max(1, opens))
	}
}

// measureDrain finds what may be passing from one site to another, as connections do from the line that connects to the one that reconnects.
func (p *Process) measureDrain() {
	p.drained = map[[2]string][]int64{}
	for _, g := range p.Groups {
		g.drain(func(interval int32, closed int64) {
			if p.drained[g.kind()] == nil {
				p.drained[g.kind()] = make([]int64, len(p.Intervals))
			}
			p.drained[g.kind()][interval] += closed
		})
	}
}

// countOlder finds what any site may have piled up before the trace.
func (p *Process) countOlder() {
	p.older = map[[2]string]int64{}
	for _, g := range p.Groups {
		if g.Attribution == table.FromBefore {
			p.older[g.kind()] += g.Outstanding
		}
	}
}

func (g *Group) kind() [2]string { return [2]string{g.Resource, g.Type} }

// drain visits the closes that followed a group's last open, if they went on for a while. A short life that ends an interval later is no drain.
func (g *Group) drain(visit func(interval int32, closed int64)) {
	_, last := g.openingIntervals()
	for _, s := range g.Steps {
		if s.Interval > last+1 && s.Closed > 0 && g.Attribution == table.FromEvent {
			visit(s.Interval, int64(s.Closed))
		}
	}
}

// Spans sums some groups over the process's intervals. The result is valid until the next call.
func (p *Process) Spans(groups []*Group) []judge.Span {
	spans := slices.Grow(p.spans[:0], len(p.Intervals)+1)[:len(p.Intervals)]
	clear(spans)
	for _, g := range groups {
		var before int32
		for _, step := range g.Steps {
			s := &spans[step.Interval]
			// The groups' brief peaks need not have come at one moment, so only the highest counts.
			s.Floor, s.Peak, s.Open = s.Floor+int64(step.Floor-before), max(s.Peak, int64(step.Peak-max(before, step.Open))), s.Open+int64(step.Open-before)
			s.Opened, s.Closed, s.Longest = s.Opened+int64(step.Opened), s.Closed+int64(step.Closed), max(s.Longest, int64(step.Longest))
			before = step.Open
		}
	}
	var before int64
	for i := range spans {
		s := &spans[i]
		s.End, s.Floor, s.Peak, s.Open = p.Intervals[i], s.Floor+before, s.Peak+before+max(0, s.Open), s.Open+before
		before = s.Open
	}
	p.spans = spans
	return spans
}

func (p *Process) rule(c *Cluster) judge.Ruling {
	h := judge.History{
		Least: c.least(), Finalized: c.Finalized, Unseen: c.Disproved, Lost: p.Lost,
		Doubtful: min(c.Outstanding-c.Confirmed, c.AfterCut+p.Lost), Unproven: p.unproven(c),
	}
	switch c.Groups[0].Attribution {
	case table.FromCache:
		h.Doubt = judge.MaybeOthers
	case table.LeftInChild:
		h.Doubt = judge.MaybeMeant
	}
	if p.Attached && p.Window == nil {
		if h.Joined, h.Until = p.Sights[resource.Handle.Name].Nanos, p.End; resource.Named(c.Groups[0].Resource).Managed {
			h.Joined = p.RuntimeSince
		}
	}
	if c.Groups[0].Objects || len(p.Intervals) == 0 {
		return judge.Judge(h)
	}
	h.Spans, h.Older = p.Spans(c.Groups), p.older[c.Groups[0].kind()]
	for _, g := range c.Groups {
		h.Born, h.Lag = append(h.Born, g.Born...), max(h.Lag, g.Lag)
	}
	for _, born := range h.Born {
		h.Spans[p.IntervalAt(born)].Kept++
	}
	sharpenLives(h.Spans)
	for _, end := range p.OlderEnds(c.Groups[0].Group) {
		h.Spans[p.IntervalAt(end.Nanos)].Replaced += int64(end.By)
	}
	for i, n := range p.drained[c.Groups[0].kind()] {
		h.Spans[i].Replaced += n
	}
	for _, g := range c.Groups {
		g.drain(func(interval int32, closed int64) {
			h.Spans[interval].Replaced = max(0, h.Spans[interval].Replaced-closed)
		})
	}
	open := h.Spans[len(h.Spans)-1].Open
	h.Spans = append(h.Spans, judge.Span{End: h.Spans[len(h.Spans)-1].End, Floor: open, Peak: open, Open: open})
	p.weighWork(&h, c.Groups[0].Author)
	// At its limit a process can open no more, so the worst leak would look as if it had stopped.
	if p.AtLimit(resource.Named(c.Groups[0].Resource)) {
		last := p.IntervalAt(c.Last)
		for i := last + 1; i < len(h.Spans); i++ {
			h.Spans[i].Work, h.Spans[i].End = 0, h.Spans[last].End
		}
		// The interval in which it got there ran on past that moment.
		if before := h.Spans[max(0, last-1)]; before.Kept > 0 {
			h.Spans[last].Work = min(h.Spans[last].Work, before.Work*float64(h.Spans[last].Kept)/float64(before.Kept))
		}
	}
	// Idle time is no evidence, but for workers that were all started together.
	if resource.Named(c.Groups[0].Resource).Pooled && (c.Last-c.First)*togetherRatio < p.End-c.First {
		last := &h.Spans[len(h.Spans)-1]
		last.Work, last.End = last.Work+ownShare*float64(c.Outstanding), max(last.End, p.End)
	}
	if p.Window != nil {
		h = h.Between(p.Window.From, p.Window.To)
	}
	return judge.Judge(h)
}

// sharpenLives takes back the rounding of lives where the counts allow, since a tight loop is over within a millisecond.
// No life reaches back past a moment at which only survivors were open.
func sharpenLives(spans []judge.Span) {
	var kept, drained int64
	for i := range spans {
		s := &spans[i]
		s.Longest = min(s.Longest, max(s.End-drained, s.Longest-int64(load.LifeRounding)))
		if s.Open <= kept+s.Kept {
			drained = s.End
		} else if i > 0 && s.Floor <= kept {
			drained = spans[i-1].End
		}
		kept += s.Kept
	}
}

// unproven counts the survivors that no collection has had the chance to release through their owners.
func (p *Process) unproven(c *Cluster) (n int64) {
	g, generation := c.Groups[0], int32(0)
	if float64(c.Finalized) >= c.least() {
		// Where the finalizer does close them, the rest may have been promoted.
		generation = OldestGeneration
	} else if !g.Managed || !resource.Named(g.Resource).Finalizable {
		return 0
	}
	return c.Outstanding - p.Outlived(c, generation)
}

// Outlived counts the survivors that stayed open through a collection of at least a generation.
func (p *Process) Outlived(c *Cluster, generation int32) (n int64) {
	var last int64
	for _, gc := range p.GCs {
		if gc.Generation >= generation {
			last = gc.Nanos
		}
	}
	for _, g := range c.Groups {
		for _, born := range g.Born {
			if born < last && p.Window.Holds(born) {
				n++
			}
		}
	}
	return n
}
