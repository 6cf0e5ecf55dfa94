package dotnet

import (
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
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
		case c.Growth.Shape == detect.Timer && c.Decision().Noteworthy():
			objects = append(objects, d.atArmingSite(c, sites))
		default:
			objects = append(objects, c)
		}
	}
	return objects, queued
}

// finalizedLately is true if any finalizer ran between the last two snapshots. Then the queue only holds what died meanwhile.
func (d detector) finalizedLately(g *detect.Growth) bool {
	from, to := g.Counts[len(g.Counts)-2].End, g.Counts.Last().End
	return slices.ContainsFunc(d.Finalizations, func(row table.Finalization) bool { return row.Nanos > from && row.Nanos < to })
}

// placed leads with the retaining site, such as the += or the Add, if that was recorded, and else with the allocation site.
func (d detector) placed(cause cause) detect.Candidate {
	c, growth := cause.Candidate, *cause.Growth
	c.Growth = &growth
	site := detect.Site{Group: d.busiest(growth.Stacks)}
	companions := d.busiest(cause.companions)
	if site.Group == nil && companions != nil {
		site = detect.Site{Group: companions, Inference: detect.FromCompanions}
	}
	related := []frames.Line{site.Line(), companions.Line()}
	growth.LinksUnlogged = cause.links != nil && len(growth.Stacks)+len(cause.companions) > 0
	for _, stacks := range cause.links {
		growth.LinksUnlogged = growth.LinksUnlogged && len(stacks) == 0
		// A collection that was made large enough has never grown since.
		retainers := detect.Filter(d.linesOf(stacks), func(m detect.Maker) bool { return m.Count > 1 || !strings.HasSuffix(m.Call(), "..ctor") })
		if retainers == nil {
			continue
		}
		made := site
		site = detect.Site{Group: retainers[0].Group, Retains: true}
		if made.Line().Function != "" && made.Line() != site.Line() && made.Inference == detect.NotInferred {
			site.MadeAt = made.Path[0]
		}
		break
	}
	related = append(related, site.Line())
	site.Related = related
	c.Site = site
	return c
}

// busiest is the program's line that allocated the most, or failing that a library's stack.
func (d detector) busiest(stacks heap.Stacks) (found *frames.Group) {
	if len(stacks) == 0 {
		return nil
	}
	if makers := d.linesOf(stacks); makers != nil {
		return makers[0].Group
	}
	var most int64
	for _, id := range slices.Sorted(maps.Keys(stacks)) {
		if g := d.SiteOf(id); len(g.Path) > 0 && stacks[id] > most {
			found, most = g, stacks[id]
		}
	}
	return found
}
