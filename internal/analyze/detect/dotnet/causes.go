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
	keeping
	// queued is true if the objects are dead, and wait for the finalizer.
	queued bool
	// contexts is the path to the collectible load contexts that the objects keep, if they do.
	contexts []string
}

func (c *comparison) findCauses() (causes []cause) {
	piles := c.piles()
	// Retained bytes take the dominator tree, and fields the assemblies, so they are left out for what no report shows.
	members, anyShown := make([][]heap.Node, len(piles)), false
	for i, p := range piles {
		causes = append(causes, c.causeOf(p))
		if causes[i].Decision().Noteworthy() {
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
		if members[i] != nil {
			c.explain(&causes[i], piles[i], bytes, stacks)
		}
	}
	c.findFellows(causes, piles, members)
	if countUnrelated(causes) >= widespread {
		for i, cause := range causes {
			cause.Evidence[0] = cause.Evidence[0].With(judge.Widespread, cause.Decision().Listed() && !piles[i].isSubscriptions())
		}
	}
	return causes
}

// countUnrelated counts the listed causes that are no fellows of an earlier one.
func countUnrelated(causes []cause) (n int) {
	seen := map[string]bool{}
	for _, c := range causes {
		if !c.Decision().Listed() || c.queued {
			continue
		}
		if !slices.ContainsFunc(c.Growth.Fellows, func(id string) bool { return seen[id] }) {
			n++
		}
		seen[c.ID] = true
	}
	return n
}

// explain adds what is worth finding out only for a cause that is shown.
func (c *comparison) explain(cause *cause, p pile, bytes int64, stacks map[heap.Node]heap.Stacks) {
	// Objects that are older than an attach or a window are not in the finding, and neither is their share of the bytes.
	own := int64(float64(bytes) * float64(cause.Outstanding) / float64(c.Latest(p.id).Count))
	holder, g := c.holderOf(p.top), cause.Growth
	cause.Held.Bytes, cause.Held.RootPath, cause.keeping = &own, c.Summary(holder, p.id), c.keepingOf(p)
	g.Holder, g.Field, g.Stacks = c.HolderOf(holder), c.FieldAbove(holder), stacks[p.id]
	cause.companions = heap.Stacks{}
	for _, m := range detect.Filter(p.members, func(m *growing) bool { return m.id != p.id }) {
		for stack, n := range stacks[m.id] {
			cause.companions[stack] += n
		}
	}
	cause.Bug = c.bugOf(p, c.HeldByProgram(holder))
	anyOwn := slices.ContainsFunc(p.members, func(m *growing) bool { return c.TypeOf(m.id).Own })
	cause.Evidence[0] = cause.Evidence[0].Doubt(judge.SpareLinks, !anyOwn && p.shape == detect.Chain && bytes < leastChainBytes)
}

// findFellows ties together the piles that one bug may have made, as when a logger is put into the tables of each provider.
func (c *comparison) findFellows(causes []cause, piles []pile, members [][]heap.Node) {
	shared := c.Shared(members)
	for i, a := range piles {
		for j, b := range piles {
			if i == j || members[i] == nil || members[j] == nil {
				continue
			}
			references := max(shared[[2]int32{int32(i), int32(j)}], shared[[2]int32{int32(j), int32(i)}])
			related := 2*references >= max(a.counts.Rise(), b.counts.Rise())
			if c.holderOf(a.top) == c.holderOf(b.top) {
				// Two of the program's types in one holder are two bugs, until a line says otherwise. The links that they share refer to both.
				bothOwn := causes[i].Growth.Own && causes[j].Growth.Own
				related = !bothOwn && (related || detect.Similar(a.counts.Rise(), b.counts.Rise()))
			}
			if related {
				causes[i].Growth.Fellows = append(causes[i].Growth.Fellows, causes[j].ID)
			}
		}
	}
}

func (c *comparison) bugOf(p pile, ownHolder bool) *resource.Bug {
	holder := c.holderOf(p.top)
	above, shape := c.Text(holder), string(p.shape)
	if p.shape == detect.Async && c.isLinked(p.id) {
		shape = "recursion"
	}
	return resource.ObjectBug(resource.ObjectSign(shape, ownHolder, above[len(above)-2], c.Text(p.id)[len(above)-1:]))
}

func (c *comparison) causeOf(p pile) cause {
	t, alive := c.TypeOf(p.id), c.Latest(p.id).Count
	holder := c.Text(c.holderOf(p.top))
	g := &detect.Growth{
		Type: t.Name, Own: t.Own, Shape: p.shape, Snapshots: c.Snapshots, Counts: p.counts,
		Through: holder[len(holder)-1], Holder: holder[len(holder)-2], Parts: c.partsOf(p),
	}
	for _, m := range detect.Filter(p.members, c.wrapsHandle) {
		g.Wrappers += c.Latest(m.id).Count
	}
	candidate := detect.Candidate{
		Kind: resource.Object, Type: t.Name, ID: detect.NewID(resource.Object.Name, t.Name, g.Holder, g.Through), Bug: c.bugOf(p, false),
		Evidence: []judge.Evidence{c.evidenceOf(p)}, Opened: alive, Outstanding: alive, Growth: g, Held: detect.Held{RootPath: c.Text(p.id)},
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
	return cause{Candidate: candidate, queued: c.RootOf(p.id).Kind == table.RootFinalizer, contexts: c.pathToContexts(p)}
}

func (c *comparison) wrapsHandle(g *growing) bool {
	return c.TypeOf(g.id).Finalizable && handleWrapper.MatchString(c.TypeOf(g.id).Name)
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
		if len(parts) < maxParts || c.wrapsHandle(nodes[0]) {
			parts = append(parts, part)
		}
	}
	return parts
}
