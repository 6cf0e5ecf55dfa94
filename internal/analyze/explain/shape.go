package explain

import (
	"sort"

	"leaktrace/internal/resource"
)

const (
	// enoughSurvivors is the least that makes a finding at a site of the program's own.
	enoughSurvivors = 8
	// enoughWithoutSite is the least that makes one where many sites, or a library's start-up, may be mixed.
	enoughWithoutSite = 50
)

// shape is what a site's floor did.
type shape uint8

const (
	// level: nothing stays open, apart from what is in flight.
	level shape = iota
	// stopped: it grew, then stopped.
	stopped
	// trickling: it grows throughout, but there are too few to be sure.
	trickling
	// slowing: it still grows, but much less than it did.
	slowing
	// late: it only piled up at the very end.
	late
	// once: it grew in one late stretch, and the program then worked on for as long again.
	once
	growing
)

// cluster is some groups of one site that are judged together.
type cluster struct {
	groups []*group
	// blame is the depth of the caller that sets it apart from the site's other callers, or 0.
	blame int
	// rest marks what is left of a site once the callers that misbehave are split off.
	rest bool

	measured                             bool
	opened, closed, finalized, disproved int64
	outstanding, confirmed, afterCut     int64
	first, last                          int64
	growth                               growth
	shape                                shape
	// overdue counts the survivors that outlived all that the site closed, if their number grows.
	overdue int64
}

func (p *process) measure(c *cluster) *cluster {
	if c.measured {
		return c
	}
	c.measured = true
	for _, g := range c.groups {
		if g.outstanding > 0 {
			if c.outstanding == 0 {
				c.first = g.first
			}
			c.first, c.last = min(c.first, g.first), max(c.last, g.last)
		}
		c.opened += g.opened
		c.closed += g.closed
		c.finalized += g.finalized
		c.disproved += g.disproved
		c.outstanding += g.outstanding
		c.confirmed += g.confirmed
		c.afterCut += g.afterCut
	}
	if c.outstanding == 0 {
		return c
	}
	a, closes := p.activityOf(c), c.closes()
	counts, began := p.curveOf(c.groups), c.began(a)
	c.growth = growthOf(counts, a, closes, c.disproved)
	for _, g := range c.groups {
		if closes && g.unsure > 0 {
			c.growth.horizon = min(c.growth.horizon, a.start(p.intervalAt(p.watchedUntil()-g.unsure)))
		}
	}
	c.shape = c.growth.shape(began, closes)
	if closes && c.shape > stopped && !p.keepsOldOnes(c, began) && !c.growth.outrunsNoise(counts) {
		c.shape = stopped
	}
	if c.shape == growing && !closes {
		return c // all its survivors are overdue, so they have nothing to add
	}
	if g, grows := p.overdue(c); grows {
		if c.overdue = int64(g.settled()); c.shape != growing {
			c.growth, c.shape = g, growing
		}
	}
	return c
}

func (p *process) activityOf(c *cluster) axis {
	if c.groups[0].author == byProgram {
		return p.own
	}
	return p.all
}

// partlyInUse is true if many of the survivors are not yet overdue.
func (c *cluster) partlyInUse() bool { return c.overdue > 0 && c.overdue*5 < c.outstanding*4 }

// closes is true of a site with handles in flight. A stray close, as of a handle that failed its first use, does not make one.
func (c *cluster) closes() bool { return c.closed*20 > c.opened }

// keepsOldOnes is true if the floor at the site's midlife was made of handles that are still open.
// The floor of a cache, or of sessions that come and go, is made of ever newer ones.
func (p *process) keepsOldOnes(c *cluster, began float64) bool {
	middle := min(sort.SearchFloat64s(c.growth.axis, (began+c.growth.horizon)/2), len(p.intervals)-1)
	old := 0
	for _, g := range c.groups {
		for _, born := range g.born {
			if born <= p.intervals[middle] {
				old++
			}
		}
	}
	return float64(old) >= 0.8*c.growth.floor[middle]
}

// began is the share of the activity that was done before the site's first open.
func (c *cluster) began(a axis) float64 {
	began := 1.0
	for _, g := range c.groups {
		if first, _ := g.openingIntervals(); first >= 0 {
			began = min(began, a.start(int(first)))
		}
	}
	return began
}

func (g growth) shape(began float64, closes bool) shape {
	first, second, third := g.thirds()
	settled, all := g.settled(), g.level(1)
	steady := third >= 1.5 && (third >= settled/8 || second+third >= enoughSurvivors && third >= second/2)
	// A site that closed its handles for most of its life may just have been caught in a large burst.
	sudden := began > 0.9 || closes && g.level(began+(g.horizon-began)*2/3) < settled/4
	switch {
	case steady && all >= enoughSurvivors && settled >= enoughSurvivors*3/4:
		from, to := g.left(settled/10), g.reached(settled)
		switch {
		case sudden:
			return late
		case g.horizon-to >= to-from:
			return once
		}
		return growing
	case third >= enoughSurvivors:
		return slowing
	case settled >= 4 && min(first, second, third) >= 0.9:
		if steady {
			return trickling
		}
		return stopped
	case settled >= 0.9:
		return stopped
	}
	return level
}

// enough is how many survivors or finalized handles a finding in this group needs.
func (g *group) enough() int64 {
	// Without stacks, the runtime's own GC handles and SafeHandles have been told apart by other means.
	sifted := g.stack == nil && (g.Resource == resource.GCHandle.Name || g.objects)
	if g.author == byProgram || sifted {
		return enoughSurvivors
	}
	return enoughWithoutSite
}
