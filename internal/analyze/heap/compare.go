package heap

import (
	"slices"

	"leaktrace/internal/analyze/series"
	"leaktrace/internal/table"
)

// maxCompared bounds the snapshots whose graphs are loaded to look for growth.
const maxCompared = 8

// Comparison counts every node of one Tree in each of several snapshots.
type Comparison struct {
	// walk covers the last of them.
	*walk
	Snapshots  []Snapshot
	histograms []histogram
}

// histogram is one snapshot's objects, by node and by type.
type histogram struct {
	byNode, byType []Bucket
	tracked        bool
}

// Bucket is the objects of one node or type in one snapshot.
type Bucket struct {
	Count, Bytes int64
	// Rooted counts those that a root holds directly, and Linked those that another of their node holds.
	Rooted, Linked int64
	// since counts them by the first of the compared snapshots that had them.
	since [maxCompared]int32
}

// Compare loads some of two or more snapshots, evenly spread, with the first and the last.
func (h *Heap) Compare(snapshots []Snapshot) (*Comparison, error) {
	c, tree := &Comparison{Snapshots: make([]Snapshot, min(len(snapshots), maxCompared))}, newTree(h.types)
	for i := range c.Snapshots {
		c.Snapshots[i] = snapshots[i*(len(snapshots)-1)/(len(c.Snapshots)-1)]
	}
	err := h.eachGraph(c.Snapshots, func(g *Graph) {
		w := g.walkFromRoots(tree)
		c.histograms = append(c.histograms, w.histogram(c.Snapshots[:len(c.histograms)]))
		if len(c.histograms) == len(c.Snapshots) {
			g.paths, c.walk = w, w
		}
	})
	return c, err
}

func (w *walk) histogram(earlier []Snapshot) histogram {
	g := w.graph
	h := histogram{byNode: make([]Bucket, len(w.all)), byType: make([]Bucket, len(w.types.all))}
	for _, o := range w.order {
		if g.frozen(o) {
			continue
		}
		b := &h.byNode[w.nodeOf[o]]
		b.Count += g.weight(o)
		b.Bytes += g.shape(o).size
		since, first := len(earlier), g.shape(o).firstSnapshot
		for first != 0 && since > 0 && first <= earlier[since-1].Number {
			since--
			h.tracked = true
		}
		b.since[since]++
		if holder := w.holder[o]; holder == none {
			b.Rooted += g.weight(o)
		} else if w.nodeOf[holder] >= w.nodeOf[o] {
			b.Linked += g.weight(o)
		}
	}
	for id, b := range h.byNode {
		if b.Count == 0 {
			continue
		}
		sum := &h.byType[w.all[id].typ]
		sum.Count += b.Count
		for i, n := range b.since {
			sum.since[i] += n
		}
	}
	return h
}

// bucketAt is empty for a node or a type that only a later snapshot has.
func bucketAt(all []Bucket, i int32) Bucket {
	if int(i) < len(all) {
		return all[i]
	}
	return Bucket{}
}

// Graph is that of the last snapshot.
func (c *Comparison) Graph() *Graph { return c.graph }

// At is a node's objects in the i-th snapshot.
func (c *Comparison) At(i int, id Node) Bucket { return bucketAt(c.histograms[i].byNode, id) }

// Latest is a node's objects in the last snapshot.
func (c *Comparison) Latest(id Node) Bucket { return c.At(len(c.histograms)-1, id) }

// Tracked is true if the trace says which objects stayed from one snapshot to the next.
func (c *Comparison) Tracked() bool { return c.histograms[len(c.histograms)-1].tracked }

func (c *Comparison) typeAt(i int, id Node) Bucket {
	return bucketAt(c.histograms[i].byType, int32(c.all[id].typ))
}

// TypeGrowth is how many objects of a node's type the whole heap gained.
func (c *Comparison) TypeGrowth(id Node) int64 {
	return c.typeAt(len(c.histograms)-1, id).Count - c.typeAt(0, id).Count
}

// TypeLoss is how many fewer objects of a node's type the last snapshot has than the one before.
func (c *Comparison) TypeLoss(id Node) int64 {
	last := len(c.histograms) - 1
	return c.typeAt(last-1, id).Count - c.typeAt(last, id).Count
}

// Series follows a node, with a span that ends at each snapshot. The same objects can lie on another path in another snapshot,
// as when an async method is waiting in one and running in the next. So where the node is absent, its type's total stands in.
func (c *Comparison) Series(id Node) series.Series {
	last := len(c.histograms) - 1
	elsewhere := c.typeAt(last, id).Count - c.Latest(id).Count
	spans, latest := make(series.Series, last+1), c.Latest(id)
	var before Bucket
	for i := range spans {
		b := c.At(i, id)
		if b.Count == 0 {
			b = c.typeAt(i, id)
			b.Count = max(0, b.Count-elsewhere)
		}
		s := series.Sample(c.Snapshots[i].Nanos, b.Count)
		s.Basis = series.Snapshot
		s.Opened = min(b.Count, int64(b.since[i]))
		s.Outstanding = min(b.Count, int64(latest.since[i]))
		if i > 0 {
			s.Floor = min(before.Count, b.Count)
			s.Peak = max(before.Count, b.Count)
		}
		if i > 0 && c.Tracked() {
			s.Floor = min(before.Count, b.Count-s.Opened)
			s.Closed = before.Count - s.Floor
		}
		for j := i - 1; j >= 0; j-- {
			if b.since[j] < before.since[j] {
				s.Longest = c.Snapshots[i-1].Nanos - c.Snapshots[j].Nanos
			}
		}
		spans[i], before = s, b
	}
	return spans
}

// groupOf numbers objects by the group that has their node, or gives none.
func (c *Comparison) groupOf(groups [][]Node) func(object) int32 {
	// The first place is for objects that no root reaches.
	groupOf := slices.Repeat([]int32{none}, len(c.all)+1)
	for n, group := range groups {
		for _, id := range group {
			groupOf[id+1] = int32(n)
		}
	}
	return func(o object) int32 { return groupOf[c.nodeOf[o]+1] }
}

// Retained sums the bytes that each group of nodes keeps alive.
func (c *Comparison) Retained(groups [][]Node) []int64 {
	return c.graph.retainedBy(len(groups), c.groupOf(groups))
}

// Shared counts, for each pair of groups of nodes, the objects of the second that the first refers to.
func (c *Comparison) Shared(groups [][]Node) map[[2]int32]int64 {
	groupOf, counts := c.groupOf(groups), map[[2]int32]int64{}
	countedFor := map[object]int32{}
	for _, o := range c.order {
		from := groupOf(o)
		if from == none {
			continue
		}
		for _, target := range c.graph.references(o) {
			if to := groupOf(target); to != none && to != from && countedFor[target] != from+1 {
				counts[[2]int32{from, to}]++
				countedFor[target] = from + 1
			}
		}
	}
	return counts
}

// Stacks counts objects by the stack that allocated them.
type Stacks map[table.StackID]int64

// AllocationStacks gives those of each node's objects, as far as they were recorded.
func (c *Comparison) AllocationStacks() map[Node]Stacks {
	byNode := map[Node]Stacks{}
	for _, o := range c.order {
		c.countStack(byNode, o)
	}
	return byNode
}

func (c *Comparison) countStack(byNode map[Node]Stacks, o object) {
	id, stack := c.nodeOf[o], c.graph.shape(o).stack
	if stack == 0 {
		return
	}
	if byNode[id] == nil {
		byNode[id] = Stacks{}
	}
	byNode[id][stack]++
}

// HolderStacks is AllocationStacks for some objects of one node, and those on the way to them. Others may share their event or queue.
// It takes the objects that came after one snapshot and by another. Those that could not be followed count too.
func (c *Comparison) HolderStacks(subject Node, after, by int32) map[Node]Stacks {
	byNode, seen := map[Node]Stacks{}, map[object]bool{}
	for _, o := range c.order {
		if first := c.graph.shape(o).firstSnapshot; c.nodeOf[o] != subject || first != 0 && (first <= after || first > by) {
			continue
		}
		for ; o != none && !seen[o]; o = c.holder[o] {
			if c.nodeOf[o] != subject {
				seen[o] = true
			}
			c.countStack(byNode, o)
			// A chain goes on through other objects' links.
			if holder := c.holder[o]; holder != none && c.nodeOf[holder] >= c.nodeOf[o] && !c.graph.typeAt(holder).Array {
				break
			}
		}
	}
	return byNode
}

// HandlesTo lists the GC handles to a node's objects that the trace saw made.
func (c *Comparison) HandlesTo(id Node) (handles []table.HandleID) {
	for _, r := range c.graph.roots {
		if r.handle != 0 && r.keepsAlive() && c.nodeOf[r.object] == id {
			handles = append(handles, r.handle)
		}
	}
	return handles
}
