package dotnet

import (
	"slices"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// cause is a candidate from the heap that still lacks its site, which depends on symbols.
type cause struct {
	detect.Candidate
	// companions are the allocation stacks of what grows with the objects.
	companions heap.Stacks
	// links are those of the nodes, delegates and arrays that hold them. The surest sign of the retaining site comes first.
	links []heap.Stacks
	// queued is true if the objects are dead, and wait for the finalizer.
	queued bool
}

func (c *comparison) findCauses() (causes []cause) {
	piles := c.piles()
	// Retained bytes take the dominator tree, so they are left out for what no report shows.
	members, listed, anyShown := make([][]heap.Node, len(piles)), 0, false
	for i, p := range piles {
		causes = append(causes, c.causeOf(p))
		decision := causes[i].Decision()
		if decision.Listed() && !causes[i].queued {
			listed++
		}
		if decision.Noteworthy() {
			anyShown = true
			for _, m := range p.members {
				members[i] = append(members[i], m.id)
			}
		}
	}
	if !anyShown {
		return causes
	}
	stacks := c.AllocationStacks()
	for i, bytes := range c.Retained(members) {
		if members[i] == nil {
			continue
		}
		p, cause := piles[i], &causes[i]
		// Objects that are older than an attach or a window are not in the finding, and neither is their share of the bytes.
		own := int64(float64(bytes) * float64(cause.Outstanding) / float64(c.Latest(p.id).Count))
		cause.Held.Bytes, cause.Growth.Stacks, cause.links = &own, stacks[p.id], c.linkStacks(p)
		cause.companions = heap.Stacks{}
		for _, m := range detect.Filter(p.members, func(m *growing) bool { return m.id != p.id }) {
			for stack, n := range stacks[m.id] {
				cause.companions[stack] += n
			}
		}
		anyOwn := slices.ContainsFunc(p.members, func(m *growing) bool { return c.TypeOf(m.id).Own })
		e := cause.Evidence[0].Doubt(judge.SpareLinks, !anyOwn && p.shape == detect.Chain && bytes < leastChainBytes)
		cause.Evidence[0] = e.Doubt(judge.Widespread, listed >= widespread && !p.isSubscriptions())
	}
	return causes
}

func (c *comparison) causeOf(p pile) cause {
	t, alive := c.TypeOf(p.id), c.Latest(p.id).Count
	holder := c.Text(c.holderOf(p.top))
	g := &detect.Growth{
		Type: t.Name, Own: t.Own, Shape: p.shape, Snapshots: c.Snapshots, Counts: p.counts,
		Through: holder[len(holder)-1], Holder: holder[len(holder)-2], Parts: c.partsOf(p),
	}
	for _, part := range append([]finding.Part{{Type: t.Name, Count: alive}}, g.Parts...) {
		if handleWrapper.MatchString(part.Type) {
			g.Wrappers += part.Count
		}
	}
	candidate := detect.Candidate{
		Kind: resource.Object, Type: t.Name, ID: detect.NewID(resource.Object.Name, t.Name, g.Holder, g.Through),
		Evidence: []judge.Evidence{c.evidenceOf(p)}, Opened: alive, Outstanding: alive, Growth: g, Held: detect.Held{RootPath: c.Summary(p.id)},
	}
	if c.joinedLate && p.shape != detect.Buffer {
		candidate.Opened, candidate.Outstanding = p.counts.Rise(), p.counts.Rise()
		for i, part := range g.Parts {
			g.Parts[i].Count = part.Count * p.counts.Rise() / alive
		}
	}
	if p.shape == detect.GCHandle {
		candidate.Held.Handles = c.HandlesTo(p.top)
	}
	return cause{Candidate: candidate, queued: c.RootOf(p.id).Kind == table.RootFinalizer}
}

// partsOf names the largest other types of a pile, and any that wraps a handle.
func (c *comparison) partsOf(p pile) (parts []finding.Part) {
	const maxParts = 4
	others := detect.Filter(p.members, func(m *growing) bool { return c.TypeOf(m.id) != c.TypeOf(p.id) && !c.Internal(m.id) })
	slices.SortStableFunc(others, func(a, b *growing) int { return c.bySize(b, a) })
	for _, nodes := range detect.Partition(others, func(m *growing) string { return c.TypeOf(m.id).Name }) {
		part := finding.Part{Resource: resource.Object.Name, Type: c.TypeOf(nodes[0].id).Name}
		for _, m := range nodes {
			part.Count += c.Latest(m.id).Count
		}
		if len(parts) < maxParts || handleWrapper.MatchString(part.Type) {
			parts = append(parts, part)
		}
	}
	return parts
}

// linkStacks finds who allocated what ties a pile's objects to their holder. A link of each object's own, such as
// a node or a delegate, is made by the very call that keeps it. An array is made by the last call that filled one.
func (c *comparison) linkStacks(p pile) (stacks []heap.Stacks) {
	ancestors := c.Ancestors(p.id)
	var links, arrays []heap.Node
	for _, id := range ancestors[slices.Index(ancestors, c.holderOf(p.top)):] {
		t, heads := c.TypeOf(id), id == p.top && (p.isSubscriptions() || p.shape == detect.Chain)
		switch {
		case c.Internal(id) && t.Array:
			arrays = slices.Insert(arrays, 0, id)
		case c.Internal(id) && 2*c.Latest(id).Count >= p.counts.Rise(), heads && (!t.Own || t.Delegate):
			links = append(links, id)
		}
	}
	// A linked source registers itself, perhaps in a link that another line made and gave back.
	if len(links)+len(arrays) == 0 || linkedSource.MatchString(c.TypeOf(p.id).Name) {
		return nil
	}
	byNode := c.HolderStacks(p.id)
	for _, id := range slices.Concat(links, arrays) {
		stacks = append(stacks, byNode[id])
	}
	return stacks
}
