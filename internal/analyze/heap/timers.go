package heap

import (
	"slices"

	"leaktrace/internal/table"
)

const (
	timerType = "System.Threading.TimerQueueTimer"
	// TimerQueueType holds the timers that are armed.
	TimerQueueType = "System.Threading.TimerQueue"
)

// Timers is the timers in the runtime's queues that call one type and were allocated at one stack, or at none known.
type Timers struct {
	// Target is the type that they call, or empty if that is not one of the program's own.
	Target string
	Stack  table.StackID
	Count  int64

	timers []object
	target object
}

// Timers lists the timers that are armed. A disposed one may linger in the heap, but not in a queue.
func (g *Graph) Timers() []Timers {
	type key struct {
		target string
		stack  table.StackID
	}
	var all []Timers
	position := map[key]int{}
	for _, timer := range g.queuedTimers() {
		k, target := key{stack: g.shape(timer).stack}, g.timerTarget(timer)
		if target != none {
			k.target = g.typeAt(target).Name
		}
		if _, ok := position[k]; !ok {
			position[k], all = len(all), append(all, Timers{Target: k.target, Stack: k.stack, target: target})
		}
		t := &all[position[k]]
		t.Count, t.timers = t.Count+1, append(t.timers, timer)
	}
	return all
}

func (g *Graph) queuedTimers() []object {
	var found []object
	for o := range g.count() {
		if g.typeAt(o).Name == TimerQueueType {
			found = append(found, o)
		}
	}
	queues, seen := len(found), map[object]bool{}
	for i := 0; i < len(found); i++ {
		for _, next := range g.references(found[i]) {
			if g.typeAt(next).Timer && !seen[next] {
				found, seen[next] = append(found, next), true
			}
		}
	}
	return found[queues:]
}

// timerTarget looks past the callback, closures and wrappers such as System.Timers.Timer for the nearest object of the program's own.
func (g *Graph) timerTarget(timer object) object {
	const maxSearched = 32
	closure := object(none)
	nearby := []object{timer}
	for i := 0; i < len(nearby); i++ {
		t := g.typeAt(nearby[i])
		if t.Own && !t.Container() && !t.Generated {
			return nearby[i]
		} else if t.Own && t.Generated && closure == none {
			closure = nearby[i]
		}
		for _, next := range g.references(nearby[i]) {
			n := g.typeAt(next)
			unrelated := n.Timer || n.Name == TimerQueueType || n.Name == "System.Threading.ExecutionContext"
			if !unrelated && len(nearby) < maxSearched && !slices.Contains(nearby, next) {
				nearby = append(nearby, next)
			}
		}
	}
	return closure
}

// HeldByTimers returns the bytes that disposing some timers would release, and the path through the first of them to its target.
func (g *Graph) HeldByTimers(groups []Timers) (bytes int64, path []string) {
	disposed := make([]bool, g.count())
	for _, group := range groups {
		for _, timer := range group.timers {
			disposed[timer] = true
		}
	}
	// The timers are a linked list, whose other members stay.
	stays := g.alive(func(from, to object) bool { return from == none || !disposed[from] || g.typeAt(to).Timer })
	for o, was := range g.alive(func(_, _ object) bool { return true }) {
		if was && (!stays[o] || disposed[o]) {
			bytes += g.shape(object(o)).size
		}
	}
	w, first := g.rootPaths(), groups[0]
	if node := w.nodeOf[first.timers[0]]; node != none {
		path = w.Summary(node, node)
		if first.target != none {
			path = append(path, ShortName(first.Target))
		}
	}
	return bytes, path
}
