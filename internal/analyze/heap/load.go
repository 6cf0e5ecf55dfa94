package heap

import (
	"errors"
	"iter"
	"math/bits"
	"runtime"

	"leaktrace/internal/table"
	"leaktrace/trace"
)

// maxReserved bounds the rows that a snapshot's own count can reserve room for. Larger snapshots grow as they load.
const maxReserved = 1 << 25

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
	const large = 1 << 18
	if s.Objects >= large {
		runtime.GC()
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
	index addressIndex
	// from[i] refers to targets[i], in the table's order.
	from []object
}

func newLoader(h *Heap, s Snapshot) *loader {
	objects, references := max(0, min(s.Objects, maxReserved)), max(0, min(s.references, maxReserved))
	if s.Sampled {
		objects = min(objects, references)
	}
	return &loader{from: make([]object, 0, references), Graph: &Graph{
		Snapshot: s, heap: h, address: make([]int64, 0, objects), size: make([]int64, 0, objects),
		typeOf: make([]typeIndex, 0, objects), generation: make([]int8, 0, objects), targets: make([]object, 0, references),
	}}
}

func (l *loader) addObject(row *objectRow) {
	l.stack.set(l.count(), row.Stack, cap(l.address))
	l.firstSnapshot.set(l.count(), row.FirstSnapshot, cap(l.address))
	l.unlisted.set(l.count(), row.Unlisted, cap(l.address))
	l.address = append(l.address, row.Address)
	l.size = append(l.size, row.Size*int64(1+row.Unlisted))
	l.typeOf = append(l.typeOf, l.heap.types.index(row.TypeID))
	l.generation = append(l.generation, int8(row.Generation))
	l.placed = l.placed || row.Generation != table.NoGeneration
}

func (l *loader) addReference(row *referenceRow) {
	if from, to := l.index.find(row.From), l.index.find(row.To); from != none && to != none {
		l.from, l.targets = append(l.from, from), append(l.targets, to)
	}
}

func (l *loader) addRoot(row *table.HeapRoot) {
	if o := l.index.find(row.Address); o != none {
		l.roots = append(l.roots, root{kind: row.Kind, name: row.Name, handle: row.HandleID, isHandle: row.Handle != 0, keyless: row.Key == 0 && row.Handle == 0, object: o, key: l.index.find(row.Key)})
	}
}

func (l *loader) finish() *Graph {
	l.firstTarget, l.targets = groupPairs(l.count(), func(pair func(key, value int32)) {
		for i, from := range l.from {
			pair(from, l.targets[i])
		}
	})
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
