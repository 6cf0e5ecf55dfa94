package explain

import (
	"slices"
	"sort"

	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// axis holds, for the end of each interval, the share of the process's activity that was done by then.
type axis []float64

func (a axis) start(i int) float64 {
	if i == 0 {
		return 0
	}
	return a[i-1]
}

// measureActivity counts opens and closes rather than seconds, so that idle time neither hides nor fakes growth.
func (p *process) measureActivity(w *window) {
	p.own, p.all = make(axis, len(p.intervals)), make(axis, len(p.intervals))
	opens := make([]float64, len(p.intervals))
	for _, g := range p.groups {
		if g.author == byNoise && (g.Attribution != table.FromBefore || g.Resource != resource.Handle.Name) {
			continue
		}
		for _, s := range g.steps {
			if w != nil && g.Attribution == table.FromBefore {
				continue
			}
			opens[s.interval] += float64(s.opened)
			p.all[s.interval] += float64(s.opened + s.closed)
			if g.author == byProgram || g.stack == nil && g.Resource == resource.Handle.Name {
				p.own[s.interval] += float64(s.opened + s.closed)
			}
		}
	}
	// A last stretch that only closes is the program shutting down, not working on.
	for i := len(opens) - 1; i > 0 && opens[i]*20 <= p.all[i]; i-- {
		p.own[i], p.all[i] = 0, 0
	}
	for _, a := range []axis{p.own, p.all} {
		for i := range a {
			a[i] += a.start(i)
		}
		for i := range a {
			a[i] /= max(1, a[len(a)-1])
		}
	}
}

// curve is the number open in each interval, summed over some groups.
type curve []struct{ floor, peak, open int64 }

func (p *process) curveOf(groups []*group) curve {
	c := make(curve, len(p.intervals))
	for _, g := range groups {
		var before int32
		for _, s := range g.steps {
			at := &c[s.interval]
			at.floor += int64(s.floor - before)
			at.peak += int64(s.peak - before)
			at.open += int64(s.open - before)
			before = s.open
		}
	}
	for i := 1; i < len(c); i++ {
		before := c[i-1].open
		c[i].floor, c[i].peak, c[i].open = c[i].floor+before, c[i].peak+before, c[i].open+before
	}
	return c
}

// growth is the floor of a count: the level below which it never fell again. Bursts do not move it.
type growth struct {
	axis  axis
	floor []float64
	// horizon is where the floor stops being evidence: what was opened after it may still be in flight.
	horizon float64
}

// maxInFlight caps the share of the activity that is set aside as in flight.
const maxInFlight = 1.0 / 3

// growthOf takes closes that were logged at the end but happened unseen before, and spreads them over the whole.
func growthOf(c curve, a axis, closes bool, disproved int64) growth {
	g := growth{axis: a, floor: make([]float64, len(c)), horizon: 1}
	if len(c) == 0 {
		return g
	}
	last := len(c) - 1
	scale := 1.0
	if unseen := min(disproved, c[last].peak-c[last].open); unseen > 0 {
		c = slices.Clone(c)
		scale = float64(c[last].open) / float64(c[last].open+unseen)
		c[last].floor, c[last].open = min(c[last].floor+unseen, c[max(0, last-1)].open), c[last].open+unseen
	}
	lowest, longest, burstEnd := c[last].open, 1-a.start(last), last
	for i := last; i >= 0; i-- {
		g.floor[i] = float64(lowest) * scale
		// A burst lasts from the interval in which the count left the floor to the one in which it came back.
		if c[i].open <= lowest {
			burstEnd = i
		}
		if c[i].peak > lowest {
			longest = max(longest, a[burstEnd]-a.start(i))
		}
		if c[i].floor <= lowest {
			lowest, burstEnd = c[i].floor, i
		}
	}
	if closes {
		g.horizon = 1 - min(longest, maxInFlight)
	}
	return g
}

// level is the floor at a share of the activity.
func (g growth) level(share float64) float64 {
	i := sort.SearchFloat64s(g.axis, share)
	switch {
	case len(g.floor) == 0:
		return 0
	case i == len(g.axis) || share >= 1:
		return g.floor[len(g.floor)-1]
	case share <= 0:
		return 0
	}
	before := 0.0
	if i > 0 {
		before = g.floor[i-1]
	}
	return before + (g.floor[i]-before)*(share-g.axis.start(i))/(g.axis[i]-g.axis.start(i))
}

// settled is the floor at the horizon: the survivors that are not merely in flight.
func (g growth) settled() float64 { return g.level(g.horizon) }

// thirds is how much the floor rose in each third of the activity up to the horizon.
func (g growth) thirds() (first, second, third float64) {
	a, b := g.level(g.horizon/3), g.level(g.horizon*2/3)
	return a, b - a, g.settled() - b
}

// reached is the share of the activity by which the floor had come to a level.
func (g growth) reached(level float64) float64 {
	i := sort.SearchFloat64s(g.floor, level)
	if i == len(g.floor) {
		return 1
	}
	return g.axis[i]
}

// left is the share of the activity up to which the floor was still below a level.
func (g growth) left(level float64) float64 {
	return g.axis.start(min(sort.SearchFloat64s(g.floor, level), len(g.floor)-1))
}

// outrunsNoise is true if the floor's rise is large against the count's own ups and downs.
// Looking back from the end, even a count that only wanders has a rising floor.
func (g growth) outrunsNoise(c curve) bool {
	var highest, noise int64
	for i, at := range c {
		if g.axis[i] > g.horizon/3 {
			highest, noise = max(highest, at.floor), max(noise, highest-at.floor)
		}
	}
	_, second, third := g.thirds()
	return second+third >= float64(enoughSurvivors+3*noise)
}
