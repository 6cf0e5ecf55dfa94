package explain

import (
	"cmp"
	"fmt"
	"slices"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// No event marks a timer's disposal, so one that is too slow to fire twice, or that waits in a starved pool, is told only by the heap.

func (it *item) untold(wanted func(table.Timer) bool) (armed []int64) {
	if it.Resource != resource.Timer.Name || it.main == nil || it.main.Author != site.ByProgram {
		return nil
	}
	for _, g := range it.cluster.Groups {
		for _, t := range filter(g.Untold, wanted) {
			armed = append(armed, t.Nanos)
		}
	}
	return armed
}

func periodic(t table.Timer) bool { return t.PeriodMillis > 0 }

func (it *item) repeats() bool {
	return slices.ContainsFunc(it.process.Timers, func(t table.Timer) bool { return (periodic(t) || t.Firings > 1) && it.covers(t.Stack) })
}

// doubtUntoldTimers lists a site that keeps arming periodic timers, where no snapshot can say what became of them.
func (f *Facts) doubtUntoldTimers(p *site.Process, items []*item) {
	for _, it := range items {
		armed := it.untold(periodic)
		if armed == nil || it.Verdict.NeedsAttention() || f.comparedHeap(p.Process) {
			continue
		}
		it.ReleaseUnseen = true
		if 2*int64(len(armed)) <= it.Opened {
			continue
		}
		// Whatever would be listed if they were all still armed is not ruled out.
		if p.Judge(&site.Cluster{Groups: []*site.Group{p.Survivors(it.main, armed)}}).Verdict().NeedsAttention() {
			it.Verdict, it.Outstanding = finding.Unclear, int64(len(armed))
			it.Evidence = fmt.Sprintf("%s of %s fired too seldom to show whether they were disposed: they are slow, or the thread pool is starved", count(it.Outstanding), count(it.Opened))
			it.words.next = "Record again with `" + f.command(p.Process, f.snapshotFlag(p.Process)) + "`: the heap shows which timers are still armed."
		}
	}
}

// armedAt finds the site of timers that pile up in the runtime's queue: the line that allocated them,
// or failing that the one that armed the nearest number of them between the snapshots.
func (f *Facts) armedAt(g heap.Growth, objects *item, items []*item) *item {
	if g.Shape != heap.Timer {
		return nil
	}
	from, to := g.Snapshots[0].Nanos, g.Snapshots[len(g.Snapshots)-1].Nanos
	between := func(it *item) int64 {
		if it.Resource != resource.Timer.Name || it.main == nil || it.main.Author != site.ByProgram {
			return 0
		}
		if !it.repeats() {
			return int64(len(it.untold(func(t table.Timer) bool { return t.Nanos > from && t.Nanos < to })))
		}
		// A starved pool can silence any of them, so all count.
		var armed int64
		for _, s := range filter(it.process.Spans(it.cluster.Groups), func(s judge.Span) bool { return s.End > from && s.End < to }) {
			armed += s.Opened
		}
		return armed
	}
	candidates := filter(items, func(it *item) bool { return between(it) >= g.Growth() || similar(between(it), g.Growth()) })
	if objects.lead != nil {
		candidates = filter(items, func(it *item) bool { return between(it) > 0 && slices.ContainsFunc(objects.made, it.blames) })
	}
	if len(candidates) == 0 {
		return nil
	}
	// A time-out is armed for each request too, but does not repeat.
	if repeating := filter(candidates, (*item).repeats); repeating != nil {
		candidates = repeating
	}
	it := slices.MinFunc(candidates, func(a, b *item) int { return cmp.Compare(between(a), between(b)) })
	if objects.lead == nil {
		it.Inferred = true
		it.Caveats = append(it.Caveats, fmt.Sprintf("The site is inferred: it armed %s timers while the heap gained %s.", count(between(it)), count(g.Growth())))
	}
	if !it.repeats() && !it.Verdict.NeedsAttention() {
		it.Verdict, it.Evidence, it.Outstanding, it.Curve = finding.Unclear, growthEvidence(g)+"; each fires once, and goes then", min(it.Opened, g.Count), objects.Curve
		it.words = words{next: "Cancel or dispose each time-out when its work is done, or they pile up until they are due."}
		it.bounded = true
	}
	return it
}
