package heap

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/table"
)

// Roots says why some objects are alive.
type Roots struct {
	Subject
	RetainedBytes int64 `json:"retained_bytes"`
	// Paths has one path to each object, merged where they run alike, the commonest first.
	Paths []Path `json:"paths"`
	// Omitted counts the objects on the paths past the limit.
	Omitted int64 `json:"omitted_objects"`
	// AlsoHeldBy lists the other roots and types that refer to the objects directly, the commonest first.
	AlsoHeldBy []Holder `json:"also_held_by"`
}

// Path leads from a root to Count objects.
type Path struct {
	Root Root `json:"root"`
	// Steps end with the objects themselves. Those inside collections and delegate lists are left out.
	Steps         []Step `json:"steps"`
	Count         int64  `json:"count"`
	Bytes         int64  `json:"bytes"`
	RetainedBytes int64  `json:"retained_bytes"`
}

// Step is the objects of one type on a Path.
type Step struct {
	Type  string `json:"type"`
	Own   bool   `json:"own"`
	Count int64  `json:"count"`
	// Fields are those that may lead to the next step, if the assemblies say.
	Fields []string `json:"fields,omitempty"`
	// Example is the address of one of them.
	Example Address `json:"example"`
	// Linked marks objects that lead to one another, as in a linked list or a tree.
	Linked bool `json:"linked,omitempty"`
	// Dependent marks values that a conditional weak table keeps alive for the step before.
	Dependent bool `json:"dependent,omitempty"`
}

// String spells the step's type, and its fields.
func (s Step) String() string { return Member(s.Type, s.Fields) }

// Holder is a type, or a root as text, and the number of its references to the objects.
type Holder struct {
	Name       string `json:"name"`
	Root       bool   `json:"is_root"`
	References int64  `json:"references"`
}

// Roots explains a type's objects, or the one at a hexadecimal address, with at most limit paths.
func (g *Graph) Roots(target string, limit int) (*Roots, error) {
	s, err := g.selectObjects(target)
	if err != nil {
		return nil, err
	}
	w := g.rootPaths()
	groups := w.groupByPath(s.objects)
	result := &Roots{Subject: s.Subject, Paths: []Path{}, AlsoHeldBy: w.otherHolders(s)}
	for _, group := range groups[min(limit, len(groups)):] {
		for _, o := range group {
			result.Omitted += g.weight(o)
		}
	}
	groups = groups[:min(limit, len(groups))]
	groupOf := slices.Repeat([]int32{none}, int(g.count()))
	for n, group := range groups {
		for _, o := range group {
			groupOf[o] = int32(n)
		}
	}
	t := &tracer{walk: w, dependent: g.dependents(), passedBy: slices.Repeat([]object{none}, int(g.count()))}
	for n, retained := range g.retainedBy(len(groups), func(o object) int32 { return groupOf[o] }) {
		path := t.path(groups[n])
		path.RetainedBytes = retained
		result.Paths = append(result.Paths, path)
	}
	result.RetainedBytes = g.retainedBy(1, func(o object) int32 {
		if s.has(o) {
			return 0
		}
		return none
	})[0]
	return result, nil
}

// groupByPath puts together the objects whose paths read the same, the largest group first.
func (w *walk) groupByPath(objects []object) [][]object {
	// Node none, for objects without a path, takes the first place.
	groupOf, byText := slices.Repeat([]int32{none}, len(w.all)+1), map[string]int32{}
	for _, o := range objects {
		if id := w.nodeOf[o]; groupOf[id+1] == none {
			text := ""
			if id != none {
				text = strings.Join(w.Text(id), "\n")
			}
			if _, ok := byText[text]; !ok {
				byText[text] = int32(len(byText))
			}
			groupOf[id+1] = byText[text]
		}
	}
	first, sorted := groupPairs(int32(len(byText)), func(pair func(group int32, o object)) {
		for _, o := range objects {
			pair(groupOf[w.nodeOf[o]+1], o)
		}
	})
	groups := make([][]object, len(byText))
	for n := range groups {
		groups[n] = sorted[first[n]:first[n+1]]
	}
	slices.SortStableFunc(groups, func(a, b []object) int { return len(b) - len(a) })
	return groups
}

// tracer follows groups of objects back to their roots.
type tracer struct {
	*walk
	dependent map[[2]object]bool
	// passedBy holds the first object of the last group whose way led through each object.
	passedBy []object
}

// path describes the way to objects whose paths read the same.
func (w *tracer) path(objects []object) Path {
	g, first := w.graph, objects[0]
	p := Path{Root: Root{Kind: Unrooted}}
	for _, o := range objects {
		p.Count, p.Bytes = p.Count+g.weight(o), p.Bytes+g.shape(o).size
	}
	if w.nodeOf[first] == none {
		p.Steps = []Step{{Type: g.typeAt(first).Name, Own: g.typeAt(first).Own}}
	} else {
		root, nodes := w.namedRoot(w.shown(w.nodeOf[first]))
		steps := w.countSteps(objects)
		p.Root, p.Steps = root, steps[len(steps)-len(nodes):]
		for i, next := range nodes[1:] {
			p.Steps[i].Fields = fieldNames(w.FieldsTo(next))
		}
	}
	last := &p.Steps[len(p.Steps)-1]
	last.Count, last.Example = p.Count, Address(g.address[first])
	return p
}

// countSteps counts the distinct objects at each step on the way to objects.
func (w *tracer) countSteps(objects []object) []Step {
	g := w.graph
	var steps []Step
	stepOf, lists := map[int32]int{}, map[int]int64{}
	for _, o := range objects {
		if _, known := stepOf[w.nodeOf[o]]; !known {
			for n, id := range w.shown(w.nodeOf[o]) {
				if stepOf[id] = n; n == len(steps) {
					steps = append(steps, Step{Type: w.TypeOf(id).Name, Own: w.TypeOf(id).Own})
				}
			}
		}
		for below := object(none); o != none && w.passedBy[o] != objects[0]; below, o = o, w.holder[o] {
			w.passedBy[o] = objects[0]
			n, shown := stepOf[w.nodeOf[o]]
			if !shown {
				continue
			}
			step, holder := &steps[n], w.holder[o]
			// A delegate that holds a list of others is the list, not a subscription.
			if g.typeAt(o).Delegate && below != none && g.typeAt(below).Array {
				lists[n] += g.weight(o)
				step.Example = cmp.Or(step.Example, Address(g.address[o]))
				continue
			}
			step.Count += g.weight(o)
			step.Example = Address(g.address[o])
			// Holders' nodes come before their objects' own, unless the path was folded here.
			step.Linked = step.Linked || holder != none && w.nodeOf[holder] >= w.nodeOf[o] && !g.typeAt(o).Delegate && !g.typeAt(o).Array
			step.Dependent = step.Dependent || w.dependent[[2]object{holder, o}]
		}
	}
	for n, count := range lists {
		steps[n].Count = cmp.Or(steps[n].Count, count)
	}
	return steps
}

// dependents is the set of key and value pairs in conditional weak tables.
func (g *Graph) dependents() map[[2]object]bool {
	pairs := map[[2]object]bool{}
	for _, r := range g.roots {
		if r.kind == table.RootDependent && r.key != none {
			pairs[[2]object{r.key, r.object}] = true
		}
	}
	return pairs
}

// beneath marks the selection and the objects whose paths lead through it.
func (w *walk) beneath(s *selection) []bool {
	beneath := make([]bool, w.graph.count())
	for _, o := range w.order {
		beneath[o] = s.has(o) || w.holder[o] != none && beneath[w.holder[o]]
	}
	return beneath
}

// otherHolders finds the references that would keep the selection alive if its paths were cut.
func (w *walk) otherHolders(s *selection) []Holder {
	g := w.graph
	counts := map[Holder]int64{}
	for _, r := range g.roots {
		named := Root{Kind: r.kind, Name: r.name}
		if o := r.object; r.keepsAlive() && s.has(o) && w.nodeOf[o] != none && (w.holder[o] != none || w.all[w.nodeOf[o]].root != named) {
			counts[Holder{Name: named.String(), Root: true}]++
		}
	}
	// What the selection itself holds may point back at it, and keeps nothing alive by that.
	beneath := w.beneath(s)
	for _, o := range w.order[w.stores:] {
		if beneath[o] {
			continue
		}
		for _, target := range g.references(o) {
			if s.has(target) && w.holder[target] != o {
				counts[Holder{Name: w.TypeOf(w.Collection(w.nodeOf[o])).Name}]++
			}
		}
	}
	holders := slices.AppendSeq([]Holder{}, maps.Keys(counts))
	for i := range holders {
		holders[i].References = counts[holders[i]]
	}
	slices.SortFunc(holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(b.References, a.References), cmp.Compare(a.Name, b.Name))
	})
	return holders
}
