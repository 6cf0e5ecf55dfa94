package frames

import (
	"regexp"
	"slices"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
)

// allocatedWithHandle matches the types that are allocated on the way to opening a descriptor or starting a thread.
var allocatedWithHandle = regexp.MustCompile(`Handle$|^System\.Threading\.Thread$`)

// restoreSkipped gives back what a walk by frame pointers misses: the callers of small methods that keep none. A fuller stack,
// such as that of the SafeHandle's allocation, shows that the same call instruction leads to the same library function through them.
func restoreSkipped(p *load.Process, set *stacks.Set, groups []*Group) {
	if p.Capabilities[resource.Handle.Name].Method != table.SeenByBoth {
		return
	}
	type call struct {
		fuller *Group
		depth  int
	}
	calls, seen := map[int64][]call{}, map[table.StackID]bool{}
	add := func(g *Group) {
		for depth := 1; g.jitted() && depth < min(len(g.Path), maxInlineDepth); depth++ {
			if i := len(g.Calls.Locations) - len(g.Path) + depth; i >= 0 && g.Path[depth].Own && g.Calls.Locations[i].Method != "" {
				calls[g.Calls.Addresses[i]] = append(calls[g.Calls.Addresses[i]], call{g, depth})
			}
		}
	}
	walked := slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return g.Objects || !g.jitted() || resource.Named(g.Resource).Managed })
	for _, a := range p.Allocations {
		if !seen[a.Stack] && allocatedWithHandle.MatchString(a.Type) {
			seen[a.Stack] = true
			add(Of(set.Stack(a.Stack)))
		}
	}
	for _, g := range walked {
		copied := *g
		add(&copied)
	}
	for _, g := range walked {
		// Every async method is started through the same functions, so those tell no two calls apart.
		beneath := slices.DeleteFunc(g.Beneath(), AsyncStart.MatchString)
		for _, c := range calls[g.Address] {
			if len(beneath) > 0 && slices.Contains(c.fuller.Beneath(), beneath[0]) {
				g.Path, g.at, g.Recompiled = slices.Concat(c.fuller.Path[:c.depth], g.Path), c.fuller.at, c.fuller.Recompiled
				// Deep inside a library the two may have gone different ways.
				if len(beneath) <= 2*maxInlineDepth {
					g.inside = c.fuller.inside
				}
				break
			}
		}
	}
}
