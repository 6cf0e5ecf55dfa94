package site

import (
	"cmp"
	"slices"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// restoreInlined gives back the frames that the JIT removed partway through a run. Once it inlines a
// helper, the helper's stack falls silent and one that begins at its caller takes over.
func restoreInlined(groups []*Group) {
	jitted := slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return !g.jitted() })
	slices.SortStableFunc(jitted, func(a, b *Group) int { return cmp.Compare(a.Stack, b.Stack) })
	// A function whose first code never opened a type itself can only have inlined a helper that does.
	direct := map[opener]bool{}
	for _, g := range jitted {
		direct[g.openerAt(0)] = direct[g.openerAt(0)] || !g.recompiled
	}
	type call struct {
		helper *Group
		depth  int
	}
	calls := map[opener][]call{}
	for _, g := range jitted {
		anyLine := g.recompiled && !direct[g.openerAt(0)]
		if helpers := slices.DeleteFunc(slices.Clone(calls[g.openerAt(0)]), func(c call) bool { return !c.helper.gaveWayTo(g, c.depth, anyLine) }); len(helpers) > 0 {
			c := slices.MinFunc(helpers, func(a, b call) int {
				nearer := linesApart(a.helper.Path[a.depth], g.Path[0]) - linesApart(b.helper.Path[b.depth], g.Path[0])
				return cmp.Or(b.helper.sharedCalls(g)-a.helper.sharedCalls(g), nearer, cmp.Compare(b.helper.Opened, a.helper.Opened), b.depth-a.depth)
			})
			g.Path = slices.Concat(c.helper.Path[:c.depth+1], g.Path[1:])
		}
		for depth := 1; depth < min(len(g.Path), maxInlineDepth); depth++ {
			calls[g.openerAt(depth)] = append(calls[g.openerAt(depth)], call{g, depth})
		}
	}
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

// opener is a function on the way to things of one type.
type opener struct {
	resource, label, function string
	runtimeOwned              bool
}

func (g *Group) openerAt(depth int) opener {
	return opener{g.Resource, g.Label, g.Path[depth].Function, g.RuntimeOwned}
}

// restoreSkipped gives back what a walk by frame pointers misses: the callers of small methods that keep none. A fuller stack,
// such as that of the SafeHandle's allocation, shows that the same call instruction leads to the same library function through them.
func (p *Process) restoreSkipped() {
	if p.Sights[resource.Handle.Name].Method != table.SeenByBoth {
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
	walked := slices.DeleteFunc(slices.Clone(p.Groups), func(g *Group) bool { return g.Objects || !g.jitted() || resource.Named(g.Resource).Managed })
	for _, a := range p.Allocations {
		if !seen[a.Stack] && (load.HandleWrapper.MatchString(a.Type) || a.Type == "System.Threading.Thread") {
			seen[a.Stack] = true
			add(Of(p.stacks.Stack(a.Stack)))
		}
	}
	for _, g := range walked {
		copied := *g
		add(&copied)
	}
	for _, g := range walked {
		beneath := g.Beneath()
		for _, c := range calls[g.Address] {
			if len(beneath) > 0 && slices.Contains(c.fuller.Beneath(), beneath[0]) {
				g.Path, g.inside, g.at, g.recompiled = slices.Concat(c.fuller.Path[:c.depth], g.Path), c.fuller.inside, c.fuller.at, c.fuller.recompiled
				break
			}
		}
	}
}

// restoreTailCalls does the same where none of the program's frames is left: the stack has only the framework's part of one that fell silent.
func restoreTailCalls(groups []*Group) {
	jitted := slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return !g.jitted() || g.Objects })
	for _, g := range groups {
		if g.Author != ByLibrary || g.RuntimeOwned || g.Calls == nil || len(jitted) == 0 {
			continue
		}
		methods := g.methods()
		var fitting []*Group
		for _, whole := range jitted {
			alike := whole.Resource == g.Resource && whole.Label == g.Label && whole.Stack < g.Stack
			if alike && methods != nil && whole.fellSilentFor(g) && isSubsequence(methods, whole.methods()) {
				fitting = append(fitting, whole)
			}
		}
		// Where several lines fit, the stack may hold the opens of them all.
		if len(partition(fitting, (*Group).Line)) == 1 {
			whole := fitting[len(fitting)-1]
			g.Path, g.inside, g.at, g.Address, g.Author = whole.Path, whole.inside, whole.at, whole.Address, ByProgram
		}
	}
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

// restoreLines moves an optimised call that the JIT maps to a neighbouring line back to the line that it had at first.
func restoreLines(groups []*Group) {
	first := map[opener][]*Group{}
	for _, g := range groups {
		if g.jitted() && !g.recompiled {
			first[g.openerAt(0)] = append(first[g.openerAt(0)], g)
		}
	}
	for _, g := range groups {
		if !g.jitted() || !g.recompiled {
			continue
		}
		if earlier := first[g.openerAt(0)]; earlier != nil {
			nearest := slices.MinFunc(earlier, func(a, b *Group) int { return linesApart(a.Path[0], g.Path[0]) - linesApart(b.Path[0], g.Path[0]) })
			// If that line goes on in optimised code too, this is another call.
			goesOn := slices.ContainsFunc(groups, func(other *Group) bool {
				return other.recompiled && other.Label == g.Label && other.Line() == nearest.Line() && other.at.Frames[0].Line == nearest.Path[0].Line
			})
			if nearest.fellSilentFor(g) && !goesOn {
				g.Path = slices.Concat(nearest.Path[:1], g.Path[1:])
			}
		}
	}
}

func linesApart(a, b *finding.Frame) int { return max(a.Line-b.Line, b.Line-a.Line) }

const maxInlineDepth = 6

func (g *Group) jitted() bool { return g.Author == ByProgram && g.at.Method != "" }

// gaveWayTo reports whether g's call from the frame at depth was replaced by the later group's site.
// Optimised code is mapped loosely, so with anyLine set the two need not agree on the place of the call.
func (g *Group) gaveWayTo(later *Group, depth int, anyLine bool) bool {
	// Managed frames map one to one onto locations.
	call := g.Calls.Locations[max(0, len(g.Calls.Locations)-len(g.Path)+depth)]
	sameLine := g.Path[depth].Line > 0 && g.Path[depth].Line == later.Path[0].Line
	samePlace := call.IL < 0 || later.at.IL < 0 || call.IL == later.at.IL
	if !samePlace && !anyLine && (!sameLine || !later.recompiled) {
		return false
	}
	// Inlining only takes frames away, so a site that calls something else is another line.
	if len(later.inside) > 0 && g.sharedCalls(later) == 0 {
		return false
	}
	// Ids are given in order of first use.
	if g.Stack > later.Stack {
		return false
	}
	if g.Objects {
		return call.IL >= 0 && later.at.IL >= 0
	}
	return g.fellSilentFor(later)
}

func (g *Group) fellSilentFor(later *Group) bool {
	_, stopped := g.openingIntervals()
	began, _ := later.openingIntervals()
	return stopped <= began+1
}

func (g *Group) openingIntervals() (first, last int32) {
	first = -1
	for _, s := range g.Steps {
		if s.Opened > 0 {
			if last = s.Interval; first < 0 {
				first = s.Interval
			}
		}
	}
	return first, last
}

// inlinedAs reports whether c only seems to have stopped: a cluster that goes on has its stack, with some callers inlined away.
// Only the program's frames are compared, since the framework's are recompiled too.
func (c *Cluster) inlinedAs(other *Cluster) bool {
	if other.faults() == 0 || other.stopped() || !c.Groups[0].jitted() {
		return false
	}
	whole := c.Groups[0].ownFrames()
	return slices.ContainsFunc(other.Groups, func(g *Group) bool {
		rest := g.ownFrames()
		shorter := len(rest) < len(whole)
		for _, frame := range whole {
			if len(rest) > 0 && rest[0].Function == frame.Function && (shorter || rest[0].Line == frame.Line && frame.Line > 0) {
				rest = rest[1:]
			}
		}
		return len(rest) == 0
	})
}

func (g *Group) ownFrames() []*finding.Frame {
	return slices.DeleteFunc(slices.Clone(g.Path), func(f *finding.Frame) bool { return !f.Own })
}
