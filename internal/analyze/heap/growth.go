package heap

import (
	"cmp"
	"slices"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// Growth is one cause of growth across snapshots, named for the type at the top of what grows.
type Growth struct {
	Type string
	Own  bool
	judge.Reason
	Shape Shape
	// Counts has one entry for each of Snapshots. For a Buffer it is in bytes.
	Snapshots []Snapshot
	Counts    []int64
	// Count is the objects in the last snapshot.
	Count         int64
	RetainedBytes int64
	// Path runs from the root to Type. Through is the collection or delegate type in which
	// the objects pile up, if any, and Owner is the type or root that holds that.
	Path           []string
	Through, Owner string
	// Stacks counts the objects whose allocation was recorded, and PartStacks does so for what grows with them.
	Stacks, PartStacks map[table.StackID]int64
	// Keepers does so for the collection's nodes, delegates and arrays, which the line that keeps the objects allocates. The surest comes first.
	Keepers []map[table.StackID]int64
	// Queued is true if the objects are dead, and wait for the finalizer.
	Queued bool
	// Handles lists, for a GCHandle, those of the handles that the trace saw made.
	Handles []table.HandleID
	// Parts are other types that grow for the same cause, the largest first.
	Parts []finding.Part
}

// Shape is a usual way to keep objects alive, as a finding names it.
type Shape string

// The shapes.
const (
	Other      Shape = ""
	Event      Shape = "event"      // a delegate list whose subscriptions are never removed
	Collection Shape = "collection" // a list, dictionary, queue or array that is only added to
	Chain      Shape = "chain"      // objects that link to one another
	Timer      Shape = "timer"      // timers that stay in the runtime's queue
	GCHandle   Shape = "gchandle"   // a GC handle for each object
	Buffer     Shape = "buffer"     // one array that is replaced by ever larger ones
)

// Growths compares the complete snapshots whose time is wanted, and returns the graph of the last. Without two it returns neither.
// work is what the program's own code allocated, as far as that is known.
func (h *Heap) Growths(wanted func(nanos int64) bool, work []table.Allocation) ([]Growth, *Graph, error) {
	h.work = work
	y, err := h.history(slices.DeleteFunc(h.Whole(), func(s Snapshot) bool { return !wanted(s.Nanos) }))
	if y == nil || err != nil {
		return nil, nil, err
	}
	var causes []cause
	groups := y.groupByHolder(y.judgeClasses())
	for _, members := range groups {
		causes = append(causes, y.causes(members)...)
	}
	causes = slices.DeleteFunc(append(causes, y.buffers(groups)...), y.harmless)
	return y.describe(causes), y.graph, nil
}

// maxParts is how many other types a Growth names.
const maxParts = 4

func (y *history) describe(causes []cause) []Growth {
	if len(causes) == 0 {
		return nil
	}
	g := y.graph
	growths := make([]Growth, len(causes))
	memberOf := slices.Repeat([]int32{none}, len(y.all))
	listed := len(slices.DeleteFunc(slices.Clone(causes), func(c cause) bool {
		return !c.subject.Verdict().NeedsAttention() || y.all[c.subject.id].root.Kind == table.RootFinalizer
	}))
	for n, c := range causes {
		growths[n] = y.growthOf(c, listed)
		for _, member := range c.members {
			memberOf[member.id] = int32(n)
		}
	}
	retained := g.retainedBy(len(causes), func(o object) int32 {
		if y.class[o] == none {
			return none
		}
		return memberOf[y.class[o]]
	})
	for o, id := range y.class {
		stack := g.shape(object(o)).stack
		if stack == 0 || id == none || memberOf[id] == none {
			continue
		}
		if n := memberOf[id]; causes[n].subject.id == id {
			growths[n].Stacks[stack]++
		} else {
			growths[n].PartStacks[stack]++
		}
	}
	for n, c := range causes {
		growths[n].RetainedBytes, growths[n].Keepers = retained[n], y.keepers(c)
		// The framework keeps spare links for reuse, and one for each wait that is pending, so a chain of nothing else takes more to believe.
		if bare := !slices.ContainsFunc(c.members, func(m *growing) bool { return y.typeOf(m.id).own }); bare && c.shape == Chain && retained[n] < leastChain {
			growths[n].Reason = min(growths[n].Reason, judge.TooFew)
		}
		if c.shape == GCHandle {
			growths[n].Handles = y.handlesTo(c.subject.top)
		}
	}
	return growths
}

func (y *history) growthOf(c cause, listed int) Growth {
	s := c.subject
	g := Growth{
		Type: y.typeOf(s.id).name, Own: y.typeOf(s.id).own, Reason: s.Reason, Shape: c.shape, Snapshots: y.snapshots, Counts: s.counts,
		Count: y.latest(s.id).count, Path: y.summary(s.id), Queued: y.all[s.id].root.Kind == table.RootFinalizer,
		Stacks: map[table.StackID]int64{}, PartStacks: map[table.StackID]int64{},
	}
	// No cache and no result is made of subscriptions or timers.
	if c.shape != Event && c.shape != Timer {
		g.Reason = g.Among(listed)
	} else if g.Reason == judge.Unfollowed {
		g.Reason = judge.Steady
	}
	if y.warmsUp(c) && g.Verdict() == finding.Leak {
		g.Reason = judge.Brief
	}
	if y.fillsFixedArray(s) && g.Verdict() == finding.Leak {
		g.Reason = judge.Bounded
	}
	through := y.holderOf(s.top)
	owner := y.text(through)
	g.Through, g.Owner = owner[len(owner)-1], owner[len(owner)-2]
	others := slices.DeleteFunc(slices.Clone(c.members), func(m *growing) bool { return y.all[m.id].typ == y.all[s.id].typ || y.internal(m.id) })
	slices.SortStableFunc(others, func(a, b *growing) int { return cmp.Compare(y.latest(b.id).bytes, y.latest(a.id).bytes) })
	for _, m := range others {
		name := y.typeOf(m.id).name
		if i := slices.IndexFunc(g.Parts, func(p finding.Part) bool { return p.Type == name }); i >= 0 {
			g.Parts[i].Count += y.latest(m.id).count
		} else if len(g.Parts) < maxParts || load.HandleWrapper.MatchString(name) {
			g.Parts = append(g.Parts, finding.Part{Resource: resource.Object.Name, Type: name, Count: y.latest(m.id).count})
		}
	}
	return g
}

func (w *walk) handlesTo(class int32) (handles []table.HandleID) {
	for _, r := range w.graph.roots {
		if r.handle != 0 && r.keepsAlive() && w.class[r.object] == class {
			handles = append(handles, r.handle)
		}
	}
	return handles
}

// Growth is how many more the last snapshot has than the first.
func (g *Growth) Growth() int64 { return g.Counts[len(g.Counts)-1] - g.Counts[0] }
