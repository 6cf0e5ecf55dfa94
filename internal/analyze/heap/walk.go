package heap

import "slices"

// class is the objects that are reached in one way: from the same root, through the same types.
type class struct {
	parent int32
	// A class without a parent stands for a root, and has no type and no objects.
	root Root
	typ  typeIndex
}

// classes is a tree of classes. Snapshots that share it can be compared class by class.
type classes struct {
	types *typeTable
	all   []class
	roots map[Root]int32
	steps map[classStep]int32
}

type classStep struct {
	from int32
	typ  typeIndex
}

func newClasses(types *typeTable) *classes {
	return &classes{types: types, roots: map[Root]int32{}, steps: map[classStep]int32{}}
}

func (c *classes) ofRoot(r Root) int32 {
	id, ok := c.roots[r]
	if !ok {
		id = int32(len(c.all))
		c.all, c.roots[r] = append(c.all, class{parent: none, root: r}), id
	}
	return id
}

func (c *classes) isRoot(id int32) bool { return c.all[id].parent == none }

func (c *classes) typeOf(id int32) *managedType { return &c.types.all[c.all[id].typ] }

// step returns the class of an object of a type that is reached from a class.
func (c *classes) step(s classStep) int32 {
	id, ok := c.steps[s]
	if !ok {
		if id = c.repeated(s); id == none {
			id = int32(len(c.all))
			c.all = append(c.all, class{parent: s.from, root: c.all[s.from].root, typ: s.typ})
		}
		c.steps[s] = id
	}
	return id
}

// repeated finds the class that a step leads back to, which folds linked lists, trees and delegate
// lists. Plumbing recurs by chance, so it is folded only where nothing but helpers lies between.
func (c *classes) repeated(s classStep) int32 {
	plumbing, onlyHelpers := c.types.all[s.typ].plumbing(), true
	found, seen := int32(none), 0
	for id := s.from; !c.isRoot(id); id = c.all[id].parent {
		t := c.typeOf(id)
		if c.all[id].typ == s.typ {
			if !plumbing || onlyHelpers {
				return id
			}
			found = id
			seen++
		}
		onlyHelpers = onlyHelpers && t.helper
	}
	// Collections can nest without end, as parsed JSON does.
	if seen >= maxNesting {
		return found
	}
	return none
}

// maxNesting is how often one plumbing type may appear on a path.
const maxNesting = 3

// lineage lists the classes from below the root down to id.
func (c *classes) lineage(id int32) []int32 {
	var ids []int32
	for ; !c.isRoot(id); id = c.all[id].parent {
		ids = append(ids, id)
	}
	slices.Reverse(ids)
	return ids
}

// walk gives each object that it reaches one short path, and the class of that path.
type walk struct {
	*classes
	graph *Graph
	// class is none for an object that was not reached, and holder none for one that a root holds.
	class  []int32
	holder []object
	// order lists the reached objects, each after its holder. The references of order[:done] have been followed.
	order []object
	done  int
	// stores counts the arrays of static fields, which come first in order.
	stores int
	// stop, if set, marks objects whose references are not followed.
	stop func(object) bool
	// queued and held pair each timer that has been met with the queue, or the other object, that refers to it.
	queued, held [][2]object
	// The same step is usually taken many times in a row.
	lastStep  classStep
	lastClass int32
}

func newWalk(g *Graph, c *classes) *walk {
	unset := func() []int32 { return slices.Repeat([]int32{none}, int(g.count())) }
	return &walk{classes: c, graph: g, class: unset(), holder: unset(), order: make([]object, 0, g.count()), lastStep: classStep{from: none}}
}

// reach claims an object, and at once the whole list or tree of its type that it leads into.
// Otherwise a list with a head and a tail would be split between them, differently in each snapshot.
func (w *walk) reach(o, holder object, from int32) {
	if w.class[o] != none {
		return
	}
	g := w.graph
	if s := (classStep{from, g.shape(o).typ}); s != w.lastStep {
		w.lastStep, w.lastClass = s, w.step(s)
	}
	next := len(w.order)
	w.claim(o, holder)
	for linkable := !g.typeAt(o).array; linkable && next < len(w.order); next++ {
		for _, link := range w.onward(w.order[next]) {
			if g.shape(link).typ == g.shape(o).typ && w.class[link] == none {
				w.claim(link, w.order[next])
			}
		}
	}
}

func (w *walk) claim(o, holder object) {
	w.class[o], w.holder[o], w.order = w.lastClass, holder, append(w.order, o)
}

func (w *walk) onward(o object) []object {
	if w.stop != nil && w.stop(o) {
		return nil
	}
	return w.graph.references(o)
}

// spread follows references, breadth first, from everything reached so far. Timers come last, and from
// their queues first: they are all linked together, so whoever holds one would otherwise seem to hold them all.
func (w *walk) spread() {
	for w.spreadShortOfTimers(); len(w.queued)+len(w.held) > 0; w.spreadShortOfTimers() {
		for _, link := range append(w.queued, w.held...) {
			w.reach(link[0], link[1], w.class[link[1]])
		}
		w.queued, w.held = nil, nil
	}
}

func (w *walk) spreadShortOfTimers() {
	g := w.graph
	for ; w.done < len(w.order); w.done++ {
		o := w.order[w.done]
		for _, target := range w.onward(o) {
			switch {
			case w.class[target] != none:
			case !g.typeAt(target).timer:
				w.reach(target, o, w.class[o])
			case g.typeAt(o).name == timerQueueType:
				w.queued = append(w.queued, [2]object{target, o})
			default:
				w.held = append(w.held, [2]object{target, o})
			}
		}
	}
}
