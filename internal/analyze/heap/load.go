package heap

import (
	"cmp"
	"errors"
	"iter"
	"math/bits"
	"runtime/debug"
	"slices"

	"leaktrace/internal/table"
	"leaktrace/trace"
)

// maxReserved bounds the rows that a snapshot's own count can reserve room for. Larger snapshots grow as they load.
const maxReserved = 1 << 26

// objectRow and referenceRow leave out the columns that a graph does not need.
type objectRow struct {
	table.InSnapshot
	Address       int64         `parquet:"address"`
	TypeID        int64         `parquet:"type_id"`
	Size          int64         `parquet:"size"`
	Generation    int32         `parquet:"generation"`
	Stack         table.StackID `parquet:"stack_id"`
	FirstSnapshot int32         `parquet:"first_snapshot"`
	Unlisted      int32         `parquet:"unlisted"`
}

type referenceRow struct {
	table.InSnapshot
	From int64 `parquet:"from_address"`
	To   int64 `parquet:"to_address"`
}

func (*objectRow) Table() string    { return new(table.HeapObject).Table() }
func (*referenceRow) Table() string { return new(table.HeapReference).Table() }

// eachGraph loads snapshots, given in order, one at a time and in one pass over the tables.
func (h *Heap) eachGraph(snapshots []Snapshot, each func(*Graph)) (err error) {
	objects := newCursor(h, func(row *objectRow) table.InSnapshot { return row.InSnapshot })
	references := newCursor(h, func(row *referenceRow) table.InSnapshot { return row.InSnapshot })
	roots := newCursor(h, func(row *table.HeapRoot) table.InSnapshot { return row.InSnapshot })
	defer func() { err = errors.Join(objects.close(), references.close(), roots.close()) }()
	for _, s := range snapshots {
		reclaim(s)
		l := newLoader(h, s)
		objects.read(s.Number, l.addObject)
		l.index = newAddressIndex(l.address)
		references.read(s.Number, l.addReference)
		roots.read(s.Number, l.addRoot)
		g := l.finish()
		reclaim(s)
		each(g)
	}
	return nil
}

// reclaim frees the last step's arrays before the next takes its own. Left to itself the
// collector would let memory double first; the arrays hold no pointers, so this costs little.
func reclaim(s Snapshot) {
	const large = 1 << 22
	if s.Objects >= large {
		debug.FreeOSMemory()
	}
}

// cursor scans a table a snapshot at a time.
type cursor[T any] struct {
	snapshot int32
	each     func(*T)
	resume   func() (struct{}, bool)
	stop     func()
	err      error
}

func newCursor[T any, P interface {
	*T
	Table() string
}](h *Heap, of func(*T) table.InSnapshot) *cursor[T] {
	c := &cursor[T]{}
	c.resume, c.stop = iter.Pull(func(pause func(struct{}) bool) {
		wanted := true
		c.err = trace.Scan[T, P](h.reader, func(row *T) {
			in := of(row)
			if in.Process != h.Key {
				return
			}
			for wanted && in.Snapshot > c.snapshot {
				wanted = pause(struct{}{})
			}
			if wanted && in.Snapshot == c.snapshot {
				c.each(row)
			}
		})
	})
	return c
}

func (c *cursor[T]) read(snapshot int32, each func(*T)) {
	c.snapshot, c.each = snapshot, each
	c.resume()
	c.each = nil
}

func (c *cursor[T]) close() error {
	c.stop()
	return c.err
}

type loader struct {
	*Graph
	index    addressIndex
	numberOf map[shape]int32
	// late holds the references that did not come in the order of their objects, as those of dependent handles do not.
	late [][2]object
}

func newLoader(h *Heap, s Snapshot) *loader {
	objects, references := max(0, min(s.Objects, maxReserved)), max(0, min(s.references, maxReserved))
	if s.Sampled {
		objects = min(objects, references)
	}
	return &loader{numberOf: map[shape]int32{}, Graph: &Graph{
		Snapshot: s, heap: h, address: make([]int64, 0, objects), shapeOf: make([]int32, 0, objects),
		firstTarget: make([]int32, 0, objects+1), targets: make([]object, 0, references),
	}}
}

func (l *loader) addObject(row *objectRow) {
	s := shape{
		size: row.Size * int64(1+row.Unlisted), stack: row.Stack, typ: l.heap.types.index(row.TypeID),
		generation: row.Generation, firstSnapshot: row.FirstSnapshot, unlisted: row.Unlisted,
	}
	l.shapeOf = append(l.shapeOf, l.number(s))
	l.address = append(l.address, row.Address)
	l.placed = l.placed || row.Generation != table.NoGeneration
}

func (l *loader) number(s shape) int32 {
	if last := l.count() - 1; last >= 0 && *l.shape(last) == s {
		return l.shapeOf[last]
	}
	n, known := l.numberOf[s]
	if !known {
		n = int32(len(l.shapes))
		l.shapes, l.numberOf[s] = append(l.shapes, s), n
	}
	return n
}

func (l *loader) addReference(row *referenceRow) {
	from, to := l.index.find(row.From), l.index.find(row.To)
	switch {
	case from == none || to == none:
	case int(from) < len(l.firstTarget)-1:
		l.late = append(l.late, [2]object{from, to})
	default:
		l.beginReferences(from)
		l.targets = append(l.targets, to)
	}
}

// beginReferences ends the references of all objects before one.
func (l *loader) beginReferences(of object) {
	for len(l.firstTarget) <= int(of) {
		l.firstTarget = append(l.firstTarget, int32(len(l.targets)))
	}
}

func (l *loader) addRoot(row *table.HeapRoot) {
	if o := l.index.find(row.Address); o != none {
		l.roots = append(l.roots, root{kind: row.Kind, name: row.Name, handle: row.HandleID, isHandle: row.Handle != 0, keyless: row.Key == 0 && row.Handle == 0, object: o, key: l.index.find(row.Key)})
	}
}

// finish puts the late references in their places, from the back so that it needs no second array.
func (l *loader) finish() *Graph {
	l.beginReferences(l.count())
	late := l.late
	slices.SortStableFunc(late, func(a, b [2]object) int { return cmp.Compare(a[0], b[0]) })
	l.targets = append(l.targets, make([]object, len(late))...)
	for o := l.count() - 1; len(late) > 0; o-- {
		early := l.references(o)
		end := int(l.firstTarget[o+1]) + len(late)
		l.firstTarget[o+1] = int32(end)
		for ; len(late) > 0 && late[len(late)-1][0] == o; late = late[:len(late)-1] {
			end--
			l.targets[end] = late[len(late)-1][1]
		}
		copy(l.targets[end-len(early):], early)
	}
	return l.Graph
}

// groupPairs sorts pairs by key, in two passes: key k has values[first[k]:first[k+1]].
func groupPairs(keys int32, pairs func(func(key, value int32))) (first, values []int32) {
	first = make([]int32, keys+2)
	pairs(func(key, _ int32) { first[key+2]++ })
	for k := range keys {
		first[k+2] += first[k+1]
	}
	values = make([]int32, first[keys+1])
	pairs(func(key, value int32) {
		values[first[key+1]] = value
		first[key+1]++
	})
	return first[:keys+1], values
}

// addressIndex finds objects by address. Unlike a map it keeps neighbours together, as most references do.
type addressIndex struct {
	addresses []int64
	// slots hold an object plus 1, or 0.
	slots []object
}

func newAddressIndex(addresses []int64) addressIndex {
	x := addressIndex{addresses, make([]object, 1<<bits.Len(uint(len(addresses)*2)))}
	for o, address := range addresses {
		x.slots[x.slot(address)] = object(o) + 1
	}
	return x
}

func (x addressIndex) find(address int64) object { return x.slots[x.slot(address)] - 1 }

func (x addressIndex) slot(address int64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	block, within := uint64(address)>>9, uint64(address)>>3&63
	for i := block*goldenRatio>>32 + within; ; i++ {
		i &= uint64(len(x.slots) - 1)
		if o := x.slots[i]; o == 0 || x.addresses[o-1] == address {
			return i
		}
	}
}
