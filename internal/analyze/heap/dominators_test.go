package heap

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"leaktrace/internal/table"
)

// graphOf builds a graph of objects of one type, each of size(o) bytes.
func graphOf(objects int32, size func(object) int64, references func(func(from, to int32)), roots ...root) *Graph {
	g := &Graph{
		heap: &Heap{types: &typeTable{all: []Type{{Name: "Node", Own: true}}}}, roots: roots,
	}
	for o := range objects {
		g.address = append(g.address, 0x1000+32*int64(o))
		g.shapeOf, g.shapes = append(g.shapeOf, o), append(g.shapes, shape{size: size(o)})
	}
	g.firstTarget, g.targets = groupPairs(objects, references)
	return g
}

func randomGraph(random *rand.Rand) *Graph {
	objects := 1 + random.Int32N(40)
	var edges [][2]int32
	// Short hops make the long chains with side entries that tell a semidominator from a dominator.
	reach := 1 + random.Int32N(objects)
	for range random.Int32N(3 * objects) {
		from := random.Int32N(objects)
		edges = append(edges, [2]int32{from, (from + objects + random.Int32N(reach+1) - random.Int32N(2)*random.Int32N(reach)) % objects})
	}
	var roots []root
	for id := range 1 + random.IntN(4) {
		kind := []string{table.RootStrong, table.RootStack, table.RootWeak}[random.IntN(3)]
		roots = append(roots, root{kind: kind, handle: table.HandleID(id + 1), object: random.Int32N(objects)})
	}
	return graphOf(objects, func(object) int64 { return 1 + random.Int64N(1000) }, func(pair func(from, to int32)) {
		for _, e := range edges {
			pair(e[0], e[1])
		}
	}, roots...)
}

// lostWithout is the definition of domination: the objects that no path reaches once one object, or some handles, are gone.
func lostWithout(g *Graph, gone object, handles ...table.HandleID) (lost []object) {
	reach := func(gone object, handles []table.HandleID) map[object]bool {
		seen := map[object]bool{}
		var visit func(object)
		visit = func(o object) {
			if o != gone && !seen[o] {
				seen[o] = true
				for _, next := range g.references(o) {
					visit(next)
				}
			}
		}
		for _, r := range g.roots {
			if r.kind != table.RootWeak && !slices.Contains(handles, r.handle) {
				visit(r.object)
			}
		}
		return seen
	}
	after := reach(gone, handles)
	for o := range reach(none, nil) {
		if !after[o] {
			lost = append(lost, o)
		}
	}
	slices.Sort(lost)
	return lost
}

func bytesOf(g *Graph, objects []object) (sum int64) {
	slices.Sort(objects)
	for _, o := range slices.Compact(objects) {
		sum += g.shape(o).size
	}
	return sum
}

func TestDominatorsAndRetainedSizesAgreeWithTheirDefinition(t *testing.T) {
	for seed := range uint64(1500) {
		g := randomGraph(rand.New(rand.NewPCG(seed, 0)))
		each := g.retainedBy(int(g.count()), func(o object) int32 { return o })
		var ofEven []object
		for o := range g.count() {
			want, got := lostWithout(g, o), []object(nil)
			if place := slices.Index(g.dominators.nodes, o); place >= 0 {
				got = slices.Sorted(slices.Values(g.dominators.nodes[place:][:g.dominators.span[place]]))
			}
			if !slices.Equal(got, want) || each[o] != bytesOf(g, want) {
				t.Fatalf("seed %d: object %d dominates %v with %d bytes, want %v with %d", seed, o, got, each[o], want, bytesOf(g, want))
			}
			if o%2 == 0 {
				ofEven = append(ofEven, want...)
			}
		}
		if got, want := g.retainedBy(2, func(o object) int32 { return o % 2 })[0], bytesOf(g, ofEven); got != want {
			t.Fatalf("seed %d: the even objects retain %d bytes, want %d", seed, got, want)
		}
		sets := [][]table.HandleID{{1, 2}, {3}}
		for n, got := range g.RetainedByHandles(sets) {
			if want := bytesOf(g, lostWithout(g, none, sets[n]...)); got != want {
				t.Fatalf("seed %d: handles %v retain %d bytes, want %d", seed, sets[n], got, want)
			}
		}
	}
}

// linkedList may link both ways, with every node also in an array, as the nodes of an LRU cache are.
func linkedList(nodes int32, indexed bool) *Graph {
	return graphOf(nodes, func(object) int64 { return 32 }, func(pair func(from, to int32)) {
		for o := range nodes - 1 {
			pair(o, o+1)
		}
		for o := int32(1); indexed && o < nodes; o++ {
			pair(o, o-1)
			if o > nodes/2 {
				pair(nodes/2, o)
			}
		}
	}, root{kind: table.RootStatic, name: "head"})
}

func TestAListOfTwoMillionNodes(t *testing.T) {
	const nodes = 2_000_000
	for _, indexed := range []bool{false, true} {
		g := linkedList(nodes, indexed)
		roots, err := g.Roots("Node", 5)
		if err != nil {
			t.Fatal(err)
		}
		want := []Step{{Type: "Node", Own: true, Count: nodes, Example: 0x1000, Linked: true}}
		if roots.RetainedBytes != 32*nodes || len(roots.Paths) != 1 || !reflect.DeepEqual(roots.Paths[0].Steps, want) {
			t.Errorf("indexed %v: got %+v", indexed, roots)
		}
		refs, err := g.Refs(Address(g.address[nodes/2]).String())
		if err != nil {
			t.Fatal(err)
		}
		if refs.Tree.Count != nodes/2 || len(refs.Tree.Children) != 0 {
			t.Errorf("indexed %v: the middle node holds %+v", indexed, refs.Tree)
		}
	}
}

func BenchmarkDominators(b *testing.B) {
	g := linkedList(2_000_000, true)
	b.ReportAllocs()
	for b.Loop() {
		g.newDominatorTree(0, func(*root) int32 { return none })
	}
}
