package heap

import (
	"slices"

	"leaktrace/internal/table"
)

// keepers counts the allocation stacks of what links a cause's objects to their holder. A link of each object's
// own, such as a node or a delegate, is made by the very call that keeps it. An array is made by the last call that filled one.
func (y *history) keepers(c cause) (keepers []map[table.StackID]int64) {
	g, subject := y.graph, c.subject
	lineage := y.lineage(subject.id)
	var links, arrays []int32
	for _, id := range lineage[slices.Index(lineage, y.holderOf(subject.top)):] {
		t, heads := y.typeOf(id), id == subject.top && (c.shape == Event || c.shape == Chain || c.shape == Timer)
		switch {
		case y.internal(id) && t.array:
			arrays = slices.Insert(arrays, 0, id)
		case y.internal(id) && 2*y.latest(id).count >= subject.growth(), heads && !t.own || heads && t.delegate:
			links = append(links, id)
		}
	}
	// A linked source registers itself, perhaps in a link that another line made and gave back.
	if len(links)+len(arrays) == 0 || linkedSource.MatchString(y.typeOf(subject.id).name) {
		return nil
	}
	byClass := map[int32]map[table.StackID]int64{}
	for _, id := range slices.Concat(links, arrays) {
		byClass[id] = map[table.StackID]int64{}
		keepers = append(keepers, byClass[id])
	}
	// Several causes can share an event or a queue, so only the links on the way to this one's objects count.
	seen := map[object]bool{}
	for _, o := range y.order {
		if y.class[o] != subject.id {
			continue
		}
		for ; o != none && !seen[o]; o = y.holder[o] {
			if y.class[o] != subject.id {
				seen[o] = true
			}
			if counts := byClass[y.class[o]]; counts != nil && g.shape(o).stack != 0 {
				counts[g.shape(o).stack]++
			}
			if holder := y.holder[o]; holder != none && y.class[holder] >= y.class[o] && !slices.Contains(arrays, y.class[holder]) {
				break // the chain goes on through other objects' links
			}
		}
	}
	return keepers
}

// fillsFixedArray is true of objects that pile up in a bare array whose size never changed, and which so bounds them.
func (y *history) fillsFixedArray(g *growing) bool {
	array := y.all[g.top].parent
	if y.isRoot(array) || !y.typeOf(array).array || y.internal(array) {
		return false
	}
	first, last := figuresAt(y.censuses[0].byClass, array), y.latest(array)
	return last.count == 1 && first.bytes == last.bytes
}
