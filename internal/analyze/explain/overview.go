package explain

import (
	"cmp"
	"maps"
	"slices"

	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

func timeline(p *site.Process) finding.Timeline {
	t := finding.Timeline{ProcessKey: p.Process.Process, PID: p.PID, Process: p.Name, Totals: map[string][]finding.Point{}, OSHandles: points(osCount(p))}
	for _, kind := range resource.All {
		groups := filter(p.Groups, func(g *site.Group) bool {
			return g.Resource == kind.Name && len(g.Steps) > 0 && g.Held()
		})
		if kind.Chart != "" && groups != nil {
			t.Totals[kind.Name] = points(p.Spans(groups))
		}
	}
	for _, gc := range p.GCs {
		t.GCs = append(t.GCs, finding.GC{Nanos: gc.Nanos, Generation: gc.Generation, Snapshot: gc.Snapshot})
	}
	return t
}

// older lists what was open before the trace began and still is. It may be the leak so far.
func older(p *site.Process) (older []finding.Older) {
	for _, g := range p.Groups {
		if g.Attribution == table.FromBefore && g.Outstanding > 0 {
			older = append(older, finding.Older{PID: p.PID, Process: p.Name, Type: g.Label, Count: g.Outstanding, Names: topNames([]*site.Group{g})})
		}
	}
	return older
}

// allocationSites sums allocations by type and first own frame. Those with no such frame are the runtime's.
func allocationSites(p *site.Process) []finding.AllocationSite {
	sums := map[finding.AllocationSite]finding.AllocationSite{}
	for _, a := range p.Allocations {
		if key := (finding.AllocationSite{PID: p.PID, Site: p.OwnSites[a.Stack], Type: a.Type, Sampled: a.Sampled}); key.Site != "" {
			sum := cmp.Or(sums[key], key)
			sum.Count, sum.Bytes = sum.Count+a.Count, sum.Bytes+a.Bytes
			sums[key] = sum
		}
	}
	// A sample counts again what the exact figures hold.
	maps.DeleteFunc(sums, func(key, _ finding.AllocationSite) bool {
		_, exact := sums[finding.AllocationSite{PID: key.PID, Site: key.Site, Type: key.Type}]
		return key.Sampled && exact
	})
	return slices.SortedFunc(maps.Values(sums), func(a, b finding.AllocationSite) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Type, b.Type))
	})
}
