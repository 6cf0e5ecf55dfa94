package dotnet

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/table"
)

// linesOf gathers counts of objects, by the stack that allocated them, into lines. The busiest comes first.
func (d detector) linesOf(counts heap.Stacks) (makers []detect.Maker) {
	// The stacks from before the JIT inlined anything may have no object left, so all that made these types are consulted.
	ids, types := map[table.StackID]bool{}, map[string]bool{}
	for id := range counts {
		ids[id] = true
	}
	for _, a := range d.Allocations {
		types[a.Type] = types[a.Type] || ids[a.Stack]
	}
	for _, a := range d.Allocations {
		if types[a.Type] && d.OwnSites[a.Stack] != "" {
			ids[a.Stack] = true
		}
	}
	var groups []*frames.Group
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		if g := d.SiteOf(id); g.Origin == frames.Program {
			g.Group = &load.Group{Group: table.Group{Stack: id}, Objects: true, Opened: counts[id]}
			groups = append(groups, g)
		}
	}
	frames.Repair(groups)
	for _, line := range detect.Partition(groups, (*frames.Group).Line) {
		m := detect.Maker{Group: line[max(0, slices.IndexFunc(line, func(g *frames.Group) bool { return g.Opened > 0 }))]}
		for _, g := range line {
			m.Count += g.Opened
		}
		if m.Count > 0 {
			makers = append(makers, m)
		}
	}
	slices.SortStableFunc(makers, func(a, b detect.Maker) int { return cmp.Compare(b.Count, a.Count) })
	return makers
}

// makersOf lists the lines that allocate a type, or call a function that allocates, with how often each did.
func (d detector) makersOf(owner *regexp.Regexp) (makers []detect.Maker) {
	byType, calls := map[string]heap.Stacks{}, map[table.StackID]bool{}
	for _, a := range d.Allocations {
		if a.Sampled || d.OwnSites[a.Stack] == "" {
			continue
		}
		if _, known := calls[a.Stack]; !known {
			calls[a.Stack] = owner.MatchString(d.SiteOf(a.Stack).Call())
		}
		if calls[a.Stack] || owner.MatchString(a.Type) {
			if byType[a.Type] == nil {
				byType[a.Type] = heap.Stacks{}
			}
			byType[a.Type][a.Stack] += a.Count
		}
	}
	// A call allocates most of its types once, so the middle count of a line's types is the number of its calls.
	byLine := map[frames.Line][]detect.Maker{}
	for _, counts := range byType {
		for _, m := range d.linesOf(counts) {
			byLine[m.Line()] = append(byLine[m.Line()], m)
		}
	}
	for _, types := range byLine {
		most := slices.MaxFunc(types, func(a, b detect.Maker) int { return cmp.Compare(a.Count, b.Count) }).Count
		// The rest are made on the first call alone.
		types = detect.Filter(types, func(m detect.Maker) bool { return m.Count*ownerRatio*ownerRatio >= most })
		slices.SortFunc(types, func(a, b detect.Maker) int {
			return cmp.Or(cmp.Compare(a.Count, b.Count), cmp.Compare(a.Stack, b.Stack))
		})
		makers = append(makers, types[len(types)/2])
	}
	slices.SortFunc(makers, func(a, b detect.Maker) int { return cmp.Compare(a.Stack, b.Stack) })
	return makers
}
