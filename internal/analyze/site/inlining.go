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

// restoreTailCalls does the same where none of the program's frames is left: the stack is only the outer end of one that fell silent.
func restoreTailCalls(groups []*Group) {
	jitted := slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return !g.jitted() || g.Objects })
	for _, g := range groups {
		if g.Author != ByLibrary || g.Calls == nil || len(jitted) == 0 {
			continue
		}
		// The kernel's stacks begin with the runtime's native code and the stub that called it.
		frames := g.Calls.Frames()
		if stub := slices.IndexFunc(frames, func(f finding.Frame) bool { return strings.Contains(f.Function, "IL_STUB") }); stub >= 0 && stub+1 < len(frames) {
			frames = frames[stub+1:]
		}
		for _, whole := range jitted {
			alike, outer := whole.Resource == g.Resource && whole.Label == g.Label, whole.Path[max(0, len(whole.Path)-len(frames)):]
			if alike && whole.fellSilentFor(g) && slices.EqualFunc(outer, frames, func(a *finding.Frame, b finding.Frame) bool { return a.Function == b.Function }) {
				g.Path, g.at, g.Address, g.Author = whole.Path, whole.at, whole.Address, ByProgram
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
	if call.IL >= 0 && later.at.IL >= 0 && call.IL != later.at.IL {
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
