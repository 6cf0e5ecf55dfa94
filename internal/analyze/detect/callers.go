package detect

import (
	"math"
	"slices"
	"time"

	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
)

// callerClass is how one branch of a site's callers compares with the others.
type callerClass int

const (
	// alike: nothing sets it apart.
	alike callerClass = iota
	keepsGrowing
	finalizes
	stoppedEarly
	closesAll
	callerClasses
)

// maxBlamedCallers bounds the findings of one helper. More bad callers than this is one habit, not many bugs.
const maxBlamedCallers = 8

// divide splits a site by its callers, from depth outwards, but only where they behave differently.
func (p *Process) divide(c *Cluster, depth int) []*Cluster {
	if c.Outstanding+c.Finalized == 0 || len(c.Groups) == 1 {
		return []*Cluster{c}
	}
	branches, depth := branch(c.Groups, depth)
	if len(branches) < 2 {
		return []*Cluster{c}
	}
	var pieces []*Cluster
	for _, b := range branches {
		pieces = append(pieces, p.divide(p.NewCluster(b), depth+1)...)
	}
	byClass := sortByClass(pieces)
	behaved := len(byClass[closesAll])+len(byClass[stoppedEarly]) > 0
	byCaller := behaved && depth > 0
	var result []*Cluster
	for kind, members := range byClass {
		switch {
		case len(members) == 0:
		case len(members) == len(pieces):
			return []*Cluster{c}
		case callerClass(kind) == closesAll:
			rest := p.union(members)
			rest.Rest = true
			result = append(result, rest)
		case len(members) == 1 || byCaller && separateBugs(members):
			for _, m := range members {
				m.Blame = max(m.Blame, depth)
			}
			result = append(result, members...)
		default:
			result = append(result, p.union(members))
		}
	}
	return result
}

// branch parts groups at the first depth where their stacks differ. At depth 0 that is the call's place in the site.
func branch(groups []*frames.Group, from int) ([][]*frames.Group, int) {
	deepest := 0
	for _, g := range groups {
		deepest = max(deepest, len(g.Path))
	}
	for depth := from; depth < deepest; depth++ {
		if !slices.ContainsFunc(groups, func(g *frames.Group) bool { return g.FrameAt(depth) != groups[0].FrameAt(depth) }) {
			continue
		}
		branches := Partition(groups, func(g *frames.Group) (call finding.Frame) {
			if f := g.FrameAt(depth); f != nil {
				call = f.AtLine()
			}
			return call
		})
		if len(branches) > 1 {
			return branches, depth
		}
	}
	return nil, deepest
}

func (c *Cluster) faults() float64 { return c.Trend.Excess + float64(c.Finalized) }

func (c *Cluster) stopped() bool {
	return c.Trend.Has(judge.OneStretch, judge.Stopped, judge.Recurring) && c.Source() == judge.Events
}

func (c *Cluster) undisposed() bool { return c.Reason() == judge.Finalized }

// awaitsFinalizer is true of growth that may be no more than a sawtooth's last tooth.
func (c *Cluster) awaitsFinalizer() bool {
	return c.undisposed() || c.Reason() == judge.NotYetCollected
}

// These say when callers differ.
const (
	// falseSplits is the chance of splitting a site whose callers are all alike.
	falseSplits = 0.01
	// A caller that loses one for every rareRatio that the bad ones would have has only a rare leak.
	rareRatio = 20
	// earlyShare is the share of the work within which a pool fills.
	earlyShare = 1.0 / 3
)

// sortByClass sets a piece apart only if chance cannot explain the difference.
func sortByClass(pieces []*Cluster) (sorted [callerClasses][]*Cluster) {
	var faults, chances, leaked, leakChances float64
	successive := false
	for _, c := range pieces {
		if c.Trend.Growing() {
			leaked, leakChances = leaked+float64(c.Outstanding), leakChances+float64(c.Opened)
		}
		if c.faults() > 0 {
			faults, chances = faults+float64(c.Outstanding+c.Finalized), chances+float64(c.Opened)+1
			// Paths that leak one after another are one bug, though each stops.
			stoppedLate := c.stopped() && c.Trend.Until > earlyShare
			successive = successive || stoppedLate && c.Outstanding >= judge.MinForSite
		}
	}
	unlikely := falseSplits / float64(len(pieces))
	for _, c := range pieces {
		kind := alike
		pool := c.stopped() && c.Trend.Until <= earlyShare && math.Pow(c.Trend.Until, float64(c.Outstanding)) < 5*unlikely
		switch {
		case c.faults() == 0:
			if faults > 0 && math.Pow(1-faults/chances, float64(c.Opened)) < unlikely {
				kind = closesAll
			}
		case c.Trend.Growing() && c.awaitsFinalizer() && slices.ContainsFunc(pieces, (*Cluster).undisposed):
			kind = finalizes
		case c.Trend.Growing():
			kind = keepsGrowing
		case c.Finalized == 0 && float64(c.Opened)*leaked > rareRatio*float64(c.Outstanding+1)*leakChances:
			kind = closesAll
		case c.Finalized >= judge.MinForSite:
			kind = finalizes
		case pool && !successive && !slices.ContainsFunc(pieces, c.handsOverTo):
			kind = stoppedEarly
		}
		sorted[kind] = append(sorted[kind], c)
	}
	for _, kind := range []callerClass{keepsGrowing, finalizes} {
		if len(sorted[kind]) > 0 {
			sorted[kind], sorted[alike] = append(sorted[kind], sorted[alike]...), nil
		}
	}
	return sorted
}

// handsOverTo is true if c only seems to have stopped: another cluster began just then, at a like rate.
// A JIT or an interpreter changes the route to a site in that way as the program warms up.
func (c *Cluster) handsOverTo(other *Cluster) bool {
	const likeRatio, longestGaps, shortestWarmUp = 4, 8, int64(10 * time.Millisecond)
	if other.faults() == 0 || other.Outstanding < 2 || other.Last <= c.Last || c.Last-c.First < shortestWarmUp {
		return false
	}
	gap := (other.Last - other.First) / (other.Outstanding - 1)
	like := (c.Last-c.First)*likeRatio >= gap*(c.Outstanding-1)
	return like && max(other.First-c.Last, c.Last-other.First) <= longestGaps*gap
}

// separateBugs is true if each caller, by itself, lets go of nine in ten of what the helper gives it.
func separateBugs(members []*Cluster) bool {
	return len(members) <= maxBlamedCallers && !slices.ContainsFunc(members, func(c *Cluster) bool {
		return (c.Outstanding+c.Finalized)*10 < c.Opened*9 || !c.Trend.Growing() && c.Finalized < judge.MinForSite
	})
}
