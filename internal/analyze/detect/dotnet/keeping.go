package dotnet

import (
	"math"
	"slices"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/table"
)

// keeping is what a heap shows of how objects are kept, and so of the line that keeps them.
type keeping struct {
	// fields may hold their collection, event or chain, whose type is through.
	fields  []table.HeapField
	through string
	// ownTypes are the program's own on the way from there to the objects, theirs included.
	ownTypes []string
	// If a delegate lies on that way, delegate is its type and target its target's. A closure is declared by one of targetNames.
	delegate, target string
	targetNames      []string
	stateMachine     string
	// linked is true if most of the objects are held by one another.
	linked bool

	// The rest are the allocation stacks of the oldest survivors: their own, and those of all on the way to them.
	made heap.Stacks
	way  []heap.Stacks
	// A link of each object's own, such as a node or a delegate, is made by the very call that keeps it.
	// An array is made by the last call that filled one.
	links, arrays []heap.Stacks
}

func (c *comparison) keepingOf(p pile) keeping {
	holder, ancestors := c.holderOf(p.top), c.Ancestors(p.id)
	way := ancestors[slices.Index(ancestors, holder):]
	byNode := c.survivorStacks(p)
	k := keeping{fields: c.FieldsTo(holder), through: c.TypeOf(holder).Name, stateMachine: c.TypeOf(p.id).StateMachine, made: byNode[p.id]}
	k.linked = c.isLinked(p.id)
	for i, id := range way {
		t := c.TypeOf(id)
		if t.Own && !t.Container() {
			k.ownTypes = append(k.ownTypes, t.Name)
		}
		if i > 0 && t.Own && k.delegate == "" && c.TypeOf(way[i-1]).Delegate {
			k.delegate, k.target = c.TypeOf(way[i-1]).Name, t.Name
			if i+1 < len(way) && t.Generated {
				k.targetNames = declaringTypes(c.FieldsTo(way[i+1]))
			}
		}
		multiplies := 2*c.Latest(id).Count >= p.counts.Rise()
		heads := id == p.top && (p.isSubscriptions() || p.shape == detect.Chain)
		switch {
		// A token uses its links again, so another line may have made one and given it back.
		case t.List != "" && t.Helper && !t.Timer && !c.Internal(id):
			continue
		case c.Internal(id) && t.Array:
			k.arrays = slices.Insert(k.arrays, 0, byNode[id])
		case c.Internal(id) && multiplies, heads && (!t.Own || t.Delegate):
			k.links = append(k.links, byNode[id])
		}
		if multiplies {
			k.way = slices.Insert(k.way, 0, byNode[id])
		}
	}
	return k
}

func declaringTypes(fields []table.HeapField) (names []string) {
	for _, field := range fields {
		names = append(names, field.DeclaringType)
	}
	return names
}

// survivorStacks leaves out what the program started with. Where objects go too, it also leaves out the later half, which may be in use.
func (c *comparison) survivorStacks(p pile) map[heap.Node]heap.Stacks {
	by := int32(math.MaxInt32)
	if slices.ContainsFunc(p.counts, func(s series.Span) bool { return s.Closed > 0 }) {
		by = c.Snapshots[(len(c.Snapshots)-1)/2].Number
	}
	if byNode := c.HolderStacks(p.id, c.Snapshots[0].Number, by); len(byNode) > 0 {
		return byNode
	}
	return c.HolderStacks(p.id, 0, by)
}
