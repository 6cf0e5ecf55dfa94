package explain

import (
	"math"
	"sort"
)

// overdue draws a second floor from the survivors that are far older than any closed handle, and reports whether it grows.
// That shows a leak under many handles in flight, or beside one great spell of activity.
func (p *process) overdue(c *cluster) (g growth, grows bool) {
	// What waits for a full collection also outlives what the young ones released.
	if c.finalized > 0 || c.outstanding < c.groups[0].enough() {
		return g, false
	}
	activity, cutoff := p.activityOf(c), c.overdueBefore()
	last := sort.Search(len(p.intervals), func(i int) bool { return p.intervals[i] >= cutoff }) - 1
	// A site whose handles live for much of the trace has not had the time to show a leak.
	if last < 0 || activity[last] < 1.0/3 {
		return g, false
	}
	g = growth{axis: activity, floor: p.bornBy(c.groups), horizon: activity[last]}
	n, ahead := g.floor[last], (1-g.horizon)/2
	switch {
	case int64(n) < c.groups[0].enough():
		return g, false
	case g.level(g.horizon+ahead)-n < math.Floor(n/g.horizon*ahead/4):
		// A leak goes on past the horizon, where it is only not yet overdue.
		return g, false
	case g.recurs():
		return g, true
	case g.reached(n) < 0.9*g.horizon:
		// The program worked on without them, so the clock has no say.
		return g, false
	}
	g.axis = p.clock()
	g.horizon = g.axis[last]
	return g, g.recurs()
}

// overdueBefore is the time before which an open was long due to be closed while the site still closed others.
func (c *cluster) overdueBefore() int64 {
	if !c.closes() {
		return math.MaxInt64
	}
	var longest, lastClose int64
	for _, g := range c.groups {
		longest, lastClose = max(longest, g.longest), max(lastClose, g.lastClose)
	}
	return lastClose - longest*3/2
}

// doubtLongLives recognises sessions or entries that do end, but live so long that their number has not yet levelled off.
func doubtLongLives(p *process, c *cluster) *ruling {
	// A backlog grows at an even pace, and a number that will level off ever more slowly.
	if first, _, third := c.growth.thirds(); !c.closes() || c.overdue > 0 || third >= first*3/4+2*math.Sqrt(first) {
		return nil
	}
	last := p.intervalAt(c.last)
	activity, counts, born := p.activityOf(c), p.curveOf(c.groups), p.bornBy(c.groups)
	// The area under a count is the sum of the lives in it. What a shutdown closed is left out.
	var closedLives, survivorLives float64
	atShutdown := float64(counts[last].open) - born[last]
	for i := range last + 1 {
		width := activity[i] - activity.start(i)
		closedLives += (float64(counts[i].open) - born[i] - atShutdown) * width
		survivorLives += born[i] * width
	}
	if closedLives*12 < float64(c.closed) || closedLives*5 < survivorLives {
		return nil
	}
	r := unclear("those that were closed had lived long too, so these may still be in use", "Record for several times as long as one of them should live.")
	return &r
}

// bornBy counts, for each interval, the survivors that had been opened by its end.
func (p *process) bornBy(groups []*group) []float64 {
	counts := make([]float64, len(p.intervals))
	for _, g := range groups {
		for _, born := range g.born {
			counts[p.intervalAt(born)]++
		}
	}
	for i := 1; i < len(counts); i++ {
		counts[i] += counts[i-1]
	}
	return counts
}

// clock places each interval in the time from the process's first activity to its last.
func (p *process) clock() axis {
	a := make(axis, len(p.intervals))
	first, last := p.intervals[0], p.intervals[len(a)-1]
	for i, nanos := range p.intervals {
		a[i] = float64(nanos-first+1) / float64(last-first+1)
	}
	return a
}

// recurs is true if the floor grows, and did so in the middle third as well as the last.
func (g growth) recurs() bool {
	_, second, _ := g.thirds()
	return second >= 1.5 && g.shape(0, false) == growing
}
