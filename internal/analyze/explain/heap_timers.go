package explain

import (
	"fmt"
	"slices"
	"strings"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// explainTimers finds the timers of each timer finding in the heap. It returns the finding for each type of target.
// A timer's id is not its address, so they are matched by where they were made, or failing that by what they call.
func (f *Facts) explainTimers(graph *heap.Graph, items []*item) map[string]*item {
	unmatched := slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return !it.suspects(resource.Timer.Name) })
	if len(unmatched) == 0 {
		return nil
	}
	armed, byTarget := graph.Timers(), map[string]*item{}
	// With one finding left, and one large group of timers, they are the same if the snapshot came late enough to hold its timers.
	sole := func(large func(heap.Timers) bool) func(*item, heap.Timers) bool {
		return func(it *item, t heap.Timers) bool {
			return len(unmatched) == 1 && large(t) && len(filter(armed, large)) == 1 && it.armedBefore(graph.Snapshot.Nanos) >= judge.Some
		}
	}
	for _, matches := range []func(*item, heap.Timers) bool{
		func(it *item, t heap.Timers) bool {
			return it.Site != "" && site.Of(f.Stacks.Stack(t.Stack)).Site() == it.Site
		},
		func(it *item, t heap.Timers) bool { return t.Stack == 0 && it.runsIn(t.Target) },
		sole(func(t heap.Timers) bool { return t.Stack == 0 && t.Count >= judge.Some && t.Target != "" }),
		sole(func(t heap.Timers) bool { return t.Stack == 0 && t.Count >= judge.Some }),
	} {
		var left []*item
		for _, it := range unmatched {
			found := filter(armed, func(t heap.Timers) bool { return matches(it, t) })
			// Where allocations are sampled, most of a site's timers have no stack.
			its := func(t heap.Timers) bool {
				return slices.ContainsFunc(found, func(m heap.Timers) bool { return m.Target == t.Target && (t.Stack == 0 || t.Stack == m.Stack) })
			}
			if found == nil {
				left = append(left, it)
				continue
			}
			timers := filter(armed, its)
			it.confirmTimers(graph, timers)
			for _, t := range timers {
				byTarget[t.Target] = it
			}
			armed = slices.DeleteFunc(armed, its)
		}
		unmatched = left
	}
	return byTarget
}

func filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, each := range all {
		if keep(each) {
			kept = append(kept, each)
		}
	}
	return kept
}

func (it *item) armedBefore(nanos int64) int {
	return len(filter(it.process.Timers, func(t table.Timer) bool { return t.Nanos < nanos && t.Firings > 1 && it.covers(t.Stack) }))
}

// runsIn is true if the finding's site is a method of a type. A nested type's name lacks what encloses it.
func (it *item) runsIn(typeName string) bool {
	typeName, _, _ = strings.Cut(typeName, "`")
	return typeName != "" && len(it.main.Path) > 0 && strings.Contains("."+it.main.Path[0].Function, "."+typeName+".")
}

func (it *item) confirmTimers(graph *heap.Graph, timers []heap.Timers) {
	slices.SortStableFunc(timers, func(a, b heap.Timers) int { return int(b.Count - a.Count) })
	var armed int64
	for _, t := range timers {
		armed += t.Count
	}
	bytes, path := graph.HeldByTimers(timers)
	it.TargetType, it.RetainedBytes, it.RootPath = timers[0].Target, &bytes, path
	it.Evidence += fmt.Sprintf("; heap snapshot %d has %s armed", graph.Snapshot.Number, count(armed))
	// Events only infer that a timer still runs, and the heap knows.
	if it.Outstanding = max(it.Outstanding, min(it.Opened, armed)); it.Verdict == finding.Leak && armed < judge.Few {
		it.Verdict = finding.Unclear
	}
}
