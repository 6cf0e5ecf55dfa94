package explain

import (
	"slices"

	"leaktrace/internal/finding"
)

// restoreInlined gives back the frames that the JIT removed partway through a run. Once it inlines a
// helper, the helper's stack falls silent and one that begins at its caller takes over.
func restoreInlined(groups []*group) {
	type caller struct{ resource, label, function string }
	type call struct {
		helper *group
		depth  int
	}
	calls := map[caller][]call{}
	for _, g := range groups {
		if !g.jitted() {
			continue
		}
		for depth := 1; depth < min(len(g.path), maxInlineDepth); depth++ {
			key := caller{g.Resource, g.label, g.path[depth].Function}
			calls[key] = append(calls[key], call{g, depth})
		}
	}
	restored := map[*group][]*finding.Frame{}
	for _, g := range groups {
		if !g.jitted() {
			continue
		}
		deepest := 0
		for _, c := range calls[caller{g.Resource, g.label, g.path[0].Function}] {
			if c.depth > deepest && c.helper.gaveWayTo(g, c.depth) {
				deepest, restored[g] = c.depth, slices.Concat(c.helper.path[:c.depth], g.path)
			}
		}
	}
	for g, path := range restored {
		g.path = path
	}
}

const maxInlineDepth = 6

func (g *group) jitted() bool { return g.author == byProgram && g.at.Method != "" }

// gaveWayTo reports whether g's call from the frame at depth was replaced by the later group's site.
func (g *group) gaveWayTo(later *group, depth int) bool {
	// Managed frames map one to one onto locations.
	call := g.stack.Locations[max(0, len(g.stack.Locations)-len(g.path)+depth)]
	if call.IL >= 0 && later.at.IL >= 0 && call.IL != later.at.IL {
		return false
	}
	// Ids are given in order of first use.
	if g.Stack > later.Stack {
		return false
	}
	if g.objects {
		return call.IL >= 0 && later.at.IL >= 0
	}
	_, stopped := g.openingIntervals()
	began, _ := later.openingIntervals()
	return stopped <= began+1
}

func (g *group) openingIntervals() (first, last int32) {
	first = -1
	for _, s := range g.steps {
		if s.opened > 0 {
			if last = s.interval; first < 0 {
				first = s.interval
			}
		}
	}
	return first, last
}

// inlinedAs reports whether a growing cluster's stack is c's with some callers inlined away.
func (c *cluster) inlinedAs(other *cluster) bool {
	if other.shape != growing || !c.groups[0].jitted() {
		return false
	}
	return slices.ContainsFunc(other.groups, func(g *group) bool {
		rest := g.path
		for _, frame := range c.groups[0].path {
			if len(rest) > 0 && rest[0].Function == frame.Function {
				rest = rest[1:]
			}
		}
		return len(rest) == 0 && len(g.path) < len(c.groups[0].path)
	})
}
