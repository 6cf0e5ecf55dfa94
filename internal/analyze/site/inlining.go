package site

import (
	"slices"
	"strings"

	"leaktrace/internal/finding"
)

// restoreInlined gives back the frames that the JIT removed partway through a run. Once it inlines a
// helper, the helper's stack falls silent and one that begins at its caller takes over.
func restoreInlined(groups []*Group) {
	type caller struct{ resource, label, function string }
	type call struct {
		helper *Group
		depth  int
	}
	calls := map[caller][]call{}
	for _, g := range groups {
		if !g.jitted() {
			continue
		}
		for depth := 1; depth < min(len(g.Path), maxInlineDepth); depth++ {
			key := caller{g.Resource, g.Label, g.Path[depth].Function}
			calls[key] = append(calls[key], call{g, depth})
		}
	}
	restored := map[*Group][]*finding.Frame{}
	for _, g := range groups {
		if !g.jitted() {
			continue
		}
		deepest := 0
		for _, c := range calls[caller{g.Resource, g.Label, g.Path[0].Function}] {
			if c.depth > deepest && c.helper.gaveWayTo(g, c.depth) {
				deepest, restored[g] = c.depth, slices.Concat(c.helper.Path[:c.depth], g.Path)
			}
		}
	}
	for g, path := range restored {
		g.Path = path
	}
}

// restoreTailCalls does the same where none of the program's frames is left: the stack has only the framework's part of one that fell silent.
func restoreTailCalls(groups []*Group) {
	jitted := slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return !g.jitted() || g.Objects })
	for _, g := range groups {
		if g.Author != ByLibrary || g.Calls == nil || len(jitted) == 0 {
			continue
		}
		methods := g.methods()
		for _, whole := range jitted {
			alike := whole.Resource == g.Resource && whole.Label == g.Label && whole.Stack < g.Stack
			if alike && methods != nil && whole.fellSilentFor(g) && isSubsequence(methods, whole.methods()) {
				g.Path, g.inside, g.at, g.Address, g.Author = whole.Path, whole.inside, whole.at, whole.Address, ByProgram
			}
		}
	}
}

// methods names the managed frames, less the runtime's stubs.
func (g *Group) methods() (names []string) {
	for _, l := range g.Calls.Locations {
		if l.Method != "" && !strings.Contains(l.Method, "IL_STUB") {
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
	type method struct{ resource, label, function string }
	first := map[method][]*Group{}
	for _, g := range groups {
		if g.jitted() && !g.recompiled {
			key := method{g.Resource, g.Label, g.Path[0].Function}
			first[key] = append(first[key], g)
		}
	}
	for _, g := range groups {
		if !g.jitted() || !g.recompiled {
			continue
		}
		distance := func(before *Group) int {
			return max(before.Path[0].Line-g.Path[0].Line, g.Path[0].Line-before.Path[0].Line)
		}
		if earlier := first[method{g.Resource, g.Label, g.Path[0].Function}]; earlier != nil {
			nearest := slices.MinFunc(earlier, func(a, b *Group) int { return distance(a) - distance(b) })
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

const maxInlineDepth = 6

func (g *Group) jitted() bool { return g.Author == ByProgram && g.at.Method != "" }

// gaveWayTo reports whether g's call from the frame at depth was replaced by the later group's site.
func (g *Group) gaveWayTo(later *Group, depth int) bool {
	// Managed frames map one to one onto locations.
	call := g.Calls.Locations[max(0, len(g.Calls.Locations)-len(g.Path)+depth)]
	sameLine := g.Path[depth].Line > 0 && g.Path[depth].Line == later.Path[0].Line
	if call.IL >= 0 && later.at.IL >= 0 && call.IL != later.at.IL && !(sameLine && later.recompiled) {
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

// inlinedAs reports whether a growing cluster's stack is c's with some callers inlined away.
// Only the program's frames are compared, since the framework's are recompiled too.
func (c *Cluster) inlinedAs(other *Cluster) bool {
	if !other.Growing || !c.Groups[0].jitted() {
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
