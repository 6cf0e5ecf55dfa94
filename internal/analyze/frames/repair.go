package frames

import (
	"cmp"
	"slices"

	"leaktrace/internal/finding"
)

const maxInlineDepth = 6

// Repair gives stacks back the frames that the JIT took from them. When it optimises a method, the stacks through that
// method fall silent and shorter ones take over. So each stack takes its site from an earlier one that it replaced.
func Repair(groups []*Group) {
	r := repairer{calls: map[opener][]call{}, opensDirectly: map[opener]bool{}, optimisedLines: map[opener][]int{}}
	var stackless []*Group
	for _, g := range groups {
		switch {
		case g.jitted() && g.Recompiled:
			r.optimisedLines[g.openerAt(0)] = append(r.optimisedLines[g.openerAt(0)], g.Path[0].Line)
			r.whole = append(r.whole, g)
		case g.jitted():
			r.opensDirectly[g.openerAt(0)] = true
			r.whole = append(r.whole, g)
		case g.Origin == Library && !g.RuntimeOwned && g.Calls != nil:
			stackless = append(stackless, g)
		}
	}
	// Ids are given in order of first use.
	slices.SortStableFunc(r.whole, func(a, b *Group) int { return cmp.Compare(a.Stack, b.Stack) })
	for _, g := range r.whole {
		if c := r.replacedCall(g); c.Group != nil {
			g.Path = slices.Concat(c.Path[:c.depth+1], g.Path[1:])
		}
		for depth := range min(len(g.Path), maxInlineDepth) {
			r.calls[g.openerAt(depth)] = append(r.calls[g.openerAt(depth)], call{g, depth})
		}
	}
	for _, g := range stackless {
		if whole := r.replacedStack(g); whole != nil {
			g.Path, g.inside, g.at, g.Address, g.Origin = whole.Path, whole.inside, whole.at, whole.Address, Program
		}
	}
}

type repairer struct {
	// whole lists the groups with a site in the program's jitted code.
	whole []*Group
	calls map[opener][]call
	// opensDirectly is true of a function that was a site before it was optimised, and optimisedLines has the sites afterwards.
	opensDirectly  map[opener]bool
	optimisedLines map[opener][]int
}

// opener is a function on the way to things of one type.
type opener struct {
	resource, label, function string
	runtimeOwned              bool
}

func (g *Group) openerAt(depth int) opener {
	return opener{g.Resource, g.Label, g.Path[depth].Function, g.RuntimeOwned}
}

// call is one frame of a group's path.
type call struct {
	*Group
	depth int
}

func (c call) linesFrom(g *Group) int {
	apart := c.Path[c.depth].Line - g.Path[0].Line
	return max(apart, -apart)
}

// replacedCall finds the call that a site stands for: that of a helper which was inlined, or else its own before its line was blurred.
func (r *repairer) replacedCall(g *Group) call {
	var inlined, moved []call
	for _, c := range r.calls[g.openerAt(0)] {
		switch {
		case c.depth > 0 && r.wasInlined(c, g):
			inlined = append(inlined, c)
		case c.depth == 0 && g.Recompiled && !c.Recompiled:
			moved = append(moved, c)
		}
	}
	if inlined != nil {
		return slices.MinFunc(inlined, func(a, b call) int {
			return cmp.Or(b.sharedCalls(g)-a.sharedCalls(g), a.linesFrom(g)-b.linesFrom(g), cmp.Compare(b.Opened, a.Opened), b.depth-a.depth)
		})
	}
	if moved == nil {
		return call{}
	}
	nearest := slices.MinFunc(moved, func(a, b call) int { return a.linesFrom(g) - b.linesFrom(g) })
	// If that line goes on in optimised code too, this is another call.
	if slices.Contains(r.optimisedLines[g.openerAt(0)], nearest.Path[0].Line) || !nearest.stoppedBefore(g) {
		return call{}
	}
	return nearest
}

// wasInlined reports whether a call was replaced by a later group's site.
func (r *repairer) wasInlined(c call, later *Group) bool {
	// Managed frames map one to one onto locations.
	at := c.Calls.Locations[max(0, len(c.Calls.Locations)-len(c.Path)+c.depth)]
	unmapped := at.IL < 0 || later.at.IL < 0
	sameLine := later.Path[0].Line > 0 && c.linesFrom(later) == 0
	// Optimised code is mapped loosely. A function that never opened the type itself can only have inlined a helper that does.
	looselyFits := later.Recompiled && (sameLine || !r.opensDirectly[later.openerAt(0)])
	switch {
	case !unmapped && at.IL != later.at.IL && !looselyFits:
		return false
	case len(later.inside) > 0 && c.sharedCalls(later) == 0:
		return false // inlining only takes frames away, so this is another line
	case c.Objects:
		return !unmapped
	}
	return c.stoppedBefore(later)
}

// replacedStack serves a stack with no frame of the program's left. A tail call does that, and so does Windows now and then,
// which stops its walk while the runtime replaces its unwind tables. If several lines fit, it could be any of them.
func (r *repairer) replacedStack(g *Group) (found *Group) {
	const rare = 4
	methods := g.methods()
	cutShort := g.Opened < rare && methods != nil && g.Calls.Locations[len(g.Calls.Locations)-1].Method != ""
	for _, whole := range r.whole {
		replaced := whole.Stack < g.Stack && whole.stoppedBefore(g) || cutShort && startsWith(whole.Calls.Addresses, g.Calls.Addresses)
		alike := whole.Resource == g.Resource && whole.Label == g.Label && !whole.Objects
		if !alike || !replaced || methods == nil || !isSubsequence(methods, whole.methods()) {
			continue
		}
		if found != nil && found.Line() != whole.Line() {
			return nil
		}
		found = whole
	}
	return found
}

func startsWith(whole, start []int64) bool {
	return slices.Equal(whole[:min(len(whole), len(start))], start)
}

// methods names the managed frames, less the runtime's stubs.
func (g *Group) methods() (names []string) {
	for _, l := range g.Calls.Locations {
		if l.Method != "" && !isStub(l.Method) {
			names = append(names, l.Method)
		}
	}
	return names
}

func isSubsequence(part, whole []string) bool {
	for _, name := range whole {
		if len(part) > 0 && part[0] == name {
			part = part[1:]
		}
	}
	return len(part) == 0
}

// sharedCalls counts the outermost calls beneath another group's site that lie beneath g's too.
func (g *Group) sharedCalls(other *Group) (n int) {
	const compared = 2
	for _, f := range other.inside[max(0, len(other.inside)-compared):] {
		if slices.ContainsFunc(g.inside, func(own *finding.Frame) bool { return own.Function == f.Function }) {
			n++
		}
	}
	return n
}

func (g *Group) jitted() bool { return g.Origin == Program && g.at.Method != "" }

func (g *Group) stoppedBefore(later *Group) bool {
	_, stopped := g.OpeningIntervals()
	began, _ := later.OpeningIntervals()
	return stopped <= began+1
}
