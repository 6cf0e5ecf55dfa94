package explain

import (
	"cmp"
	"maps"
	"slices"

	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
)

func (p *process) points(groups []*group) []finding.Point {
	if len(groups) == 0 {
		return nil
	}
	points := make([]finding.Point, len(p.intervals))
	for i, c := range p.curveOf(groups) {
		points[i] = finding.Point{Nanos: p.intervals[i], Floor: c.floor, Peak: c.peak, Value: c.open}
	}
	return points
}

func (p *process) timeline() finding.Timeline {
	byResource := map[string][]*group{}
	for _, g := range p.groups {
		if len(g.steps) > 0 && g.Attribution != table.FromBefore {
			byResource[g.Resource] = append(byResource[g.Resource], g)
		}
	}
	t := finding.Timeline{ProcessKey: p.Process, PID: p.PID, Process: p.name, Totals: map[string][]finding.Point{}}
	for name, groups := range byResource {
		if resource.Named(name).Chart != "" {
			t.Totals[name] = p.points(groups)
		}
	}
	const mostSamples = 1000
	for samples := range slices.Chunk(p.osHandles, len(p.osHandles)/mostSamples+1) {
		point := finding.Point{Floor: samples[0].Handles}
		for _, s := range samples {
			point = finding.Point{Nanos: s.Nanos, Floor: min(point.Floor, s.Handles), Peak: max(point.Peak, s.Handles), Value: s.Handles}
		}
		t.OSHandles = append(t.OSHandles, point)
	}
	for _, gc := range p.gcs {
		t.GCs = append(t.GCs, finding.GC{Nanos: gc.Nanos, Generation: gc.Generation, Snapshot: gc.Snapshot})
	}
	return t
}

// older lists what was open before the trace began and still is. It may be the leak so far.
func (p *process) older() []finding.Older {
	var older []finding.Older
	for _, g := range p.groups {
		if g.Attribution == table.FromBefore && g.outstanding > 0 {
			older = append(older, finding.Older{PID: p.PID, Process: p.name, Type: g.label, Count: g.outstanding, Names: topNames([]*group{g})})
		}
	}
	return older
}

// allocationSites sums allocations by type and first own frame. Those with no such frame are the runtime's.
func (p *process) allocationSites(set *stacks.Set) []finding.AllocationSite {
	siteOf := map[table.StackID]string{}
	sums := map[finding.AllocationSite]finding.AllocationSite{}
	for _, a := range p.allocations {
		site, known := siteOf[a.Stack]
		if !known {
			frames := set.Stack(a.Stack).Frames()
			if i := slices.IndexFunc(frames, func(f finding.Frame) bool { return f.Own }); i >= 0 {
				site = frames[i].String()
			}
			siteOf[a.Stack] = site
		}
		if site == "" {
			continue
		}
		key := finding.AllocationSite{PID: p.PID, Site: site, Type: a.Type, Sampled: a.Sampled}
		sum := cmp.Or(sums[key], key)
		sum.Count, sum.Bytes = sum.Count+a.Count, sum.Bytes+a.Bytes
		sums[key] = sum
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b finding.AllocationSite) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Type, b.Type))
	})
}
