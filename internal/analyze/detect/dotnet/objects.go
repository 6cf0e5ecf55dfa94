package dotnet

import (
	"cmp"
	"slices"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/table"
)

// objects gives each cause in the heap its site. Those that pile up while no finalizer runs are returned apart.
func (d detector) objects(sites []detect.Candidate) (objects, queued []detect.Candidate) {
	for _, cause := range d.heap.causes {
		c := d.placed(cause)
		switch {
		case cause.queued && c.Decision().Listed() && !d.finalizedLately(c.Growth):
			queued = append(queued, c)
		case cause.queued:
			objects = append(objects, c.With(judge.Snapshots, judge.Collected, true))
		case cause.contexts != nil:
			objects = append(objects, holdingContexts(c, cause.contexts, sites))
		case c.Growth.Shape == detect.Timer && c.Decision().Noteworthy():
			objects = append(objects, d.atArmingSite(c, sites))
		default:
			objects = append(objects, c)
		}
	}
	return withOnlyLargest(objects), queued
}

// withOnlyLargest serves a heap in which many parts may only be warming up. Steady growth at a known line of source stays listed, whatever its size.
func withOnlyLargest(objects []detect.Candidate) []detect.Candidate {
	const shown = 2
	var many []*detect.Candidate
	for i := range objects {
		c := &objects[i]
		weak := c.Site.Line().Number == 0 || c.Evidence[0].Has(judge.Widespread) && !c.Evidence[0].Growing()
		if weak && c.Decision().Verdict() == judge.Unclear && c.Repeats == nil {
			many = append(many, c)
		}
	}
	slices.SortStableFunc(many, func(a, b *detect.Candidate) int { return cmp.Compare(*b.Held.Bytes, *a.Held.Bytes) })
	for _, c := range many[min(len(many), shown):] {
		*c = c.With(judge.Snapshots, judge.AmongMany, true)
	}
	return objects
}

// finalizedLately is true if any finalizer ran between the last two snapshots. Then the queue only holds what died meanwhile.
func (d detector) finalizedLately(g *detect.Growth) bool {
	from, to := g.Counts[len(g.Counts)-2].End, g.Counts.Last().End
	return slices.ContainsFunc(d.Finalizations, func(row table.Finalization) bool { return row.Nanos > from && row.Nanos < to })
}

// placed leads with the line that keeps the objects, such as the += or the Add, and failing that with the one that made them.
func (d detector) placed(cause cause) detect.Candidate {
	c := cause.Candidate
	made := siteOf(d.linesOf(cause.made))
	// Searching the code is left out for what needs no attention.
	if !c.Decision().Listed() || cause.queued {
		c.Site = made
		c.Site.Related = []frames.Line{made.Line()}
		return c
	}
	s := &search{detector: d, cause: cause}
	c.Site = s.keeper()
	if made.Group == nil {
		// The framework makes its own types too, so for those it takes a line that keeps making them and never disposes them.
		made = d.calls(func(call *program.Call) bool {
			return (c.Growth.Own || call.Hot && call.Disposable != "" && !call.Disposed) && call.Constructs(c.Type)
		}).site()
	}
	switch {
	case c.Site.Group == nil && c.Site.Others == nil:
		c.Site = made
	case made.Group != nil && made.Line() != c.Site.Line():
		c.Site.MadeAt = made.Path[0]
	}
	c.Site.Related = []frames.Line{c.Site.Line(), made.Line(), siteOf(d.linesOf(cause.companions)).Line()}
	if c.Bug.Owner != nil && c.Site.Group != nil && c.Site.Retains {
		// The framework's warm-up is no explanation where a line of the program's makes them.
		c.Evidence = []judge.Evidence{c.Evidence[0].Without(judge.Brief).Without(judge.SpareLinks)}
	}
	c.Evidence = []judge.Evidence{c.Evidence[0].Doubt(judge.BoundedCalls, s.bounded != nil)}
	return c
}
