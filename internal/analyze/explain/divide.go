package explain

import (
	"fmt"
	"math"
	"slices"
)

// conduct is how one branch of a site's callers compares with the others.
type conduct int

const (
	// alike: nothing sets it apart.
	alike conduct = iota
	keepsGrowing
	finalizes
	stoppedEarly
	closesAll
	conducts
)

// maxBlamedCallers bounds the findings of one helper. More bad callers than this is one habit, not many bugs.
const maxBlamedCallers = 8

// divide splits a site by its callers, from depth outwards, but only where they behave differently.
func (p *process) divide(c *cluster, depth int) []*cluster {
	if p.measure(c).outstanding+c.finalized == 0 || len(c.groups) == 1 {
		return []*cluster{c}
	}
	branches, depth := branch(c.groups, depth)
	if len(branches) < 2 {
		return []*cluster{c}
	}
	var pieces []*cluster
	for _, b := range branches {
		pieces = append(pieces, p.divide(b, depth+1)...)
	}
	byConduct := sortByConduct(pieces)
	behaved := len(byConduct[closesAll])+len(byConduct[stoppedEarly]) > 0
	var result []*cluster
	for kind, members := range byConduct {
		switch {
		case len(members) == 0:
		case len(members) == len(pieces):
			return []*cluster{c}
		case conduct(kind) == closesAll:
			rest := p.merge(members)
			rest.rest, rest.blame = true, 0
			result = append(result, rest)
		case len(members) == 1 || behaved && depth > 0 && separateBugs(members):
			for _, m := range members {
				m.blame = max(m.blame, depth)
			}
			result = append(result, members...)
		default:
			result = append(result, p.merge(members))
		}
	}
	return result
}

// branch parts groups at the first depth where their stacks differ. At depth 0 that is the call's place in the site.
func branch(groups []*group, from int) ([]*cluster, int) {
	deepest := 0
	for _, g := range groups {
		deepest = max(deepest, len(g.path))
	}
	for depth := from; depth < deepest; depth++ {
		if !slices.ContainsFunc(groups, func(g *group) bool { return g.frameAt(depth) != groups[0].frameAt(depth) }) {
			continue
		}
		byCall := map[string]*cluster{}
		var branches []*cluster
		for _, g := range groups {
			key := ""
			if f := g.frameAt(depth); f != nil {
				key = fmt.Sprint(f.Module, f.Function, f.Offset, f.Line)
			}
			if byCall[key] == nil {
				byCall[key] = new(cluster)
				branches = append(branches, byCall[key])
			}
			byCall[key].groups = append(byCall[key].groups, g)
		}
		if len(branches) > 1 {
			return branches, depth
		}
	}
	return nil, deepest
}

func (c *cluster) faults() float64 {
	if c.outstanding == 0 {
		return float64(c.finalized)
	}
	return c.growth.settled() + float64(c.finalized)
}

// sortByConduct sets a piece apart only if chance cannot explain the difference.
func sortByConduct(pieces []*cluster) (sorted [conducts][]*cluster) {
	var faults, chances, leaked, leakChances float64
	relay := false
	for _, c := range pieces {
		if c.shape == growing {
			leaked, leakChances = leaked+float64(c.outstanding), leakChances+float64(c.opened)
		}
		if c.faults() >= 0.5 {
			faults, chances = faults+float64(c.outstanding+c.finalized), chances+float64(c.opened)+1
			// Paths that leak one after another are one bug, though each stops.
			relay = relay || c.shape == stopped && c.outstanding >= enoughSurvivors && c.growth.reached(c.growth.settled()) > 1.0/3
		}
	}
	unlikely := 0.01 / float64(len(pieces))
	for _, c := range pieces {
		kind := alike
		switch {
		case c.faults() < 0.5:
			if faults > 0 && math.Pow(1-faults/chances, float64(c.opened)) < unlikely {
				kind = closesAll
			}
		case c.finalized == 0 && leaked > 0 && float64(c.opened)*leaked/leakChances >= 20*float64(c.outstanding+1) && c.shape != growing:
			// A few strays, as from lost closes, do not make a good caller part of a bad one's leak.
			kind = closesAll
		case c.shape == growing:
			kind = keepsGrowing
		case c.finalized >= enoughSurvivors:
			kind = finalizes
		case c.shape == stopped && !relay && c.keptOrWorkedOn() && !slices.ContainsFunc(pieces, c.inlinedAs):
			if full := c.growth.reached(c.growth.settled()); full <= 1.0/3 && math.Pow(full, float64(c.outstanding)) < 5*unlikely {
				kind = stoppedEarly
			}
		}
		sorted[kind] = append(sorted[kind], c)
	}
	for _, kind := range []conduct{keepsGrowing, finalizes} {
		if len(sorted[kind]) > 0 {
			sorted[kind], sorted[alike] = append(sorted[kind], sorted[alike]...), nil
		}
	}
	return sorted
}

// keptOrWorkedOn is true of a pool, which keeps what it opens, and of a cache, which goes on opening once full.
// A path that lost a few and then fell out of use is neither.
func (c *cluster) keptOrWorkedOn() bool {
	return c.outstanding*2 >= c.opened || slices.ContainsFunc(c.groups, func(g *group) bool {
		_, last := g.openingIntervals()
		return last >= 0 && c.growth.axis[last] > 2.0/3
	})
}

// separateBugs is true if each caller, by itself, lets go of nearly all that the helper gives it.
func separateBugs(members []*cluster) bool {
	return len(members) <= maxBlamedCallers && !slices.ContainsFunc(members, func(c *cluster) bool {
		lost := c.outstanding + c.finalized
		return lost*10 < c.opened*9 || c.shape != growing && c.finalized < enoughSurvivors
	})
}

func (p *process) merge(members []*cluster) *cluster {
	merged := new(cluster)
	for _, m := range members {
		merged.groups = append(merged.groups, m.groups...)
	}
	return p.measure(merged)
}
