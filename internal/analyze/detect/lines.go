package detect

import (
	"slices"

	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/judge"
)

// numberLines tells apart the lines of one function by their order, which an edit elsewhere leaves alone.
func numberLines(groups []*frames.Group) {
	var lines []int
	for _, g := range groups {
		lines = append(lines, g.Line().Number)
	}
	// A call whose line is unknown counts as the first.
	lines = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(lines))), func(line int) bool { return line == 0 })
	for _, g := range groups {
		g.Ordinal, _ = slices.BinarySearch(lines, g.Line().Number)
	}
}

// splitByLine makes a cluster of each line that is a bug by itself, if there are several.
// It also takes out of a single bug's count the handle or two that another line of the function keeps.
func (p *Process) splitByLine(c *Cluster) []*Cluster {
	lines := Partition(c.Groups, func(g *frames.Group) int { return g.Ordinal })
	if !c.Listed() || len(lines) == 1 {
		return []*Cluster{c}
	}
	var bugs, rest []*Cluster
	for _, groups := range lines {
		line := p.NewCluster(groups)
		line.Blame = c.Blame
		if line.Trend.Growing() || line.undisposed() || line.Reason() == c.Reason() {
			bugs = append(bugs, line)
		} else {
			rest = append(rest, line)
		}
	}
	if len(bugs) == 1 && bugs[0].Reason() == c.Reason() && rest != nil && !slices.ContainsFunc(rest, (*Cluster).mayBeAnotherLine) {
		others := p.union(rest)
		others.Rest = true
		return append(bugs, others)
	}
	if len(bugs) < 2 {
		return []*Cluster{c}
	} else if rest != nil {
		bugs = append(bugs, p.union(rest))
	}
	return bugs
}

// mayBeAnotherLine is true of a line's handles if they could belong to the bug beside it: optimised code is mapped loosely.
func (c *Cluster) mayBeAnotherLine() bool {
	return c.Outstanding+c.Finalized >= judge.MinForSite/2 || slices.ContainsFunc(c.Groups, func(g *frames.Group) bool { return g.Recompiled })
}
