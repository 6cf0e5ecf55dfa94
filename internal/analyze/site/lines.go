package site

import (
	"cmp"
	"maps"
	"slices"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/table"
)

// numberLines tells apart the lines of one function by their order, which an edit elsewhere leaves alone.
func numberLines(groups []*Group) {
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
	if !c.Verdict().NeedsAttention() {
		return []*Cluster{c}
	}
	var bugs, rest []*Cluster
	for _, line := range partition(c.Groups, func(g *Group) int { return g.Ordinal }) {
		if line.Blame = c.Blame; p.Judge(line).Growing || line.Reason == judge.Finalized || line.Reason == c.Reason {
			bugs = append(bugs, line)
		} else {
			rest = append(rest, line)
		}
	}
	if len(bugs) == 1 && bugs[0].Reason == c.Reason && rest != nil && !slices.ContainsFunc(rest, (*Cluster).mayBeAnotherLine) {
		others := p.merge(rest)
		others.Rest = true
		return append(bugs, others)
	}
	if len(bugs) < 2 {
		return []*Cluster{c}
	} else if rest != nil {
		bugs = append(bugs, p.merge(rest))
	}
	return bugs
}

// mayBeAnotherLine is true of a line's handles if they could belong to the bug beside it: optimised code is mapped loosely.
func (c *Cluster) mayBeAnotherLine() bool {
	return c.Outstanding+c.Finalized >= judge.Few || slices.ContainsFunc(c.Groups, func(g *Group) bool { return g.recompiled })
}

// Maker is a line of the program's own, and how many objects it allocated.
type Maker struct {
	// Group is the first of those stacks, and so has lost the fewest frames to the JIT.
	*Group
	Count int64
}

// Makers gathers counts of objects, by the stack that allocated them, into lines. The busiest comes first.
func (p *Process) Makers(counts map[table.StackID]int64) (makers []Maker) {
	// The stacks from before the JIT inlined anything may have no object left, so all that made these types are consulted.
	ids, types := map[table.StackID]bool{}, map[string]bool{}
	for id := range counts {
		ids[id] = true
	}
	for _, a := range p.Allocations {
		types[a.Type] = types[a.Type] || ids[a.Stack]
	}
	for _, a := range p.Allocations {
		if types[a.Type] && p.OwnSites[a.Stack] != "" {
			ids[a.Stack] = true
		}
	}
	var groups []*Group
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		if g := Of(p.stacks.Stack(id)); g.Author == ByProgram {
			g.Group = &load.Group{Group: table.Group{Stack: id}, Objects: true, Opened: counts[id]}
			groups = append(groups, g)
		}
	}
	restoreInlined(groups)
	restoreLines(groups)
	for _, line := range partition(groups, (*Group).Line) {
		m := Maker{Group: line.Groups[max(0, slices.IndexFunc(line.Groups, func(g *Group) bool { return g.Opened > 0 }))]}
		for _, g := range line.Groups {
			m.Count += g.Opened
		}
		if m.Count > 0 {
			makers = append(makers, m)
		}
	}
	slices.SortStableFunc(makers, func(a, b Maker) int { return cmp.Compare(b.Count, a.Count) })
	return makers
}
