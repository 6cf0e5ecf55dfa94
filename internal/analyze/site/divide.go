package site

import (
	"math"
	"slices"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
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
func (p *Process) divide(c *Cluster, depth int) []*Cluster {
	if p.Judge(c).Outstanding+c.Finalized == 0 || len(c.Groups) == 1 {
		return []*Cluster{c}
	}
	branches, depth := branch(c.Groups, depth)
	if len(branches) < 2 {
		return []*Cluster{c}
	}
	var pieces []*Cluster
	for _, b := range branches {
		pieces = append(pieces, p.divide(b, depth+1)...)
	}
	byConduct := p.sortByConduct(pieces)
	behaved := len(byConduct[closesAll])+len(byConduct[stoppedEarly]) > 0
	byCaller := behaved && depth > 0
	var result []*Cluster
	for kind, members := range byConduct {
		switch {
		case len(members) == 0:
		case len(members) == len(pieces):
			return []*Cluster{c}
		case conduct(kind) == closesAll:
			rest := p.merge(members)
			rest.Rest, rest.Blame = true, 0
			result = append(result, rest)
		case len(members) == 1 || byCaller && separateBugs(members):
			for _, m := range members {
				m.Blame = max(m.Blame, depth)
			}
			result = append(result, members...)
		default:
			result = append(result, p.merge(members))
		}
	}
	return result
}

// branch parts groups at the first depth where their stacks differ. At depth 0 that is the call's place in the site.
func branch(groups []*Group, from int) ([]*Cluster, int) {
	deepest := 0
	for _, g := range groups {
		deepest = max(deepest, len(g.Path))
	}
	for depth := from; depth < deepest; depth++ {
		if !slices.ContainsFunc(groups, func(g *Group) bool { return g.FrameAt(depth) != groups[0].FrameAt(depth) }) {
			continue
		}
		branches := partition(groups, func(g *Group) (call finding.Frame) {
			if f := g.FrameAt(depth); f != nil {
				call = finding.Frame{Module: f.Module, Function: f.Function, Offset: f.Offset, Line: f.Line}
			}
			return call
		})
		if len(branches) > 1 {
			return branches, depth
		}
	}
	return nil, deepest
}

func (c *Cluster) faults() float64 { return c.Excess + float64(c.Finalized) }

func (c *Cluster) stopped() bool { return c.Reason == judge.Once || c.Reason == judge.Stopped }

func (c *Cluster) undisposed() bool { return c.Reason == judge.Finalized }

// awaitsFinalizer is true of growth that may be no more than a sawtooth's last tooth.
func (c *Cluster) awaitsFinalizer() bool { return c.undisposed() || c.Reason == judge.MaybeDropped }

// These say when callers differ.
const (
	// falseSplits is the chance of splitting a site whose callers are all alike.
	falseSplits = 0.01
	// A caller that loses one for every strayRatio that the bad ones would have is losing strays.
	strayRatio = 20
	// earlyShare is the share of the work within which a pool fills.
	earlyShare = 1.0 / 3
)

// sortByConduct sets a piece apart only if chance cannot explain the difference.
func (p *Process) sortByConduct(pieces []*Cluster) (sorted [conducts][]*Cluster) {
	var faults, chances, leaked, leakChances float64
	relay := false
	for _, c := range pieces {
		if c.Growing {
			leaked, leakChances = leaked+float64(c.Outstanding), leakChances+float64(c.Opened)
		}
		if c.faults() > 0 {
			faults, chances = faults+float64(c.Outstanding+c.Finalized), chances+float64(c.Opened)+1
			// Paths that leak one after another are one bug, though each stops.
			stoppedLate := c.stopped() && c.Until > earlyShare
			relay = relay || stoppedLate && c.Outstanding >= judge.Some
		}
	}
	unlikely := falseSplits / float64(len(pieces))
	for _, c := range pieces {
		kind := alike
		pool := c.stopped() && c.Until <= earlyShare && math.Pow(c.Until, float64(c.Outstanding)) < 5*unlikely
		switch {
		case c.faults() == 0:
			if faults > 0 && math.Pow(1-faults/chances, float64(c.Opened)) < unlikely {
				kind = closesAll
			}
		case c.Growing && c.awaitsFinalizer() && slices.ContainsFunc(pieces, (*Cluster).undisposed):
			kind = finalizes
		case c.Growing:
			kind = keepsGrowing
		case c.Finalized == 0 && float64(c.Opened)*leaked > strayRatio*float64(c.Outstanding+1)*leakChances:
			kind = closesAll
		case c.Finalized >= judge.Some:
			kind = finalizes
		case pool && !relay:
			if p.keptOrWorkedOn(c) && !slices.ContainsFunc(pieces, c.inlinedAs) {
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
func (p *Process) keptOrWorkedOn(c *Cluster) bool {
	work := p.work[c.Groups[0].Author]
	return c.Outstanding*2 >= c.Opened || slices.ContainsFunc(c.Groups, func(g *Group) bool {
		_, last := g.openingIntervals()
		return sum(work[last+1:]) < earlyShare*sum(work)
	})
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}

// separateBugs is true if each caller, by itself, lets go of nine in ten of what the helper gives it.
func separateBugs(members []*Cluster) bool {
	return len(members) <= maxBlamedCallers && !slices.ContainsFunc(members, func(c *Cluster) bool {
		return (c.Outstanding+c.Finalized)*10 < c.Opened*9 || !c.Growing && c.Finalized < judge.Some
	})
}

func (p *Process) merge(members []*Cluster) *Cluster {
	merged := new(Cluster)
	for _, m := range members {
		merged.Groups = append(merged.Groups, m.Groups...)
	}
	return p.Judge(merged)
}
