package diff

import (
	"maps"
	"slices"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// CountObjects prepares a result for Compare. A diagnosis knows only the objects that survive, and says nothing
// of a type that does not grow. For each type that grows in before, which may be result's own report, this adds
// how many were made, so that objects that are now collected can be told from objects that were never made.
func CountObjects(result *analyze.Result, before *finding.Report) error {
	wanted := map[string]*finding.Finding{} // each type's worst finding
	for _, f := range slices.Backward(before.Findings) {
		if f.Resource == resource.Object.Name && f.Verdict.NeedsAttention() {
			wanted[f.Type] = &f
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	for _, h := range result.Heaps {
		if err := countHeap(result, h, wanted); err != nil {
			return err
		}
	}
	return nil
}

func countHeap(result *analyze.Result, h *heap.Heap, wanted map[string]*finding.Finding) error {
	graph, err := h.Graph(0)
	if err != nil {
		return err
	}
	types, err := h.Types(graph)
	if err != nil || types.From == types.To {
		return err // without two complete snapshots, growth would not have shown
	}
	made, sampled := map[string]map[table.StackID]int64{}, map[string]bool{}
	err = trace.Scan(result.Trace, func(a *table.Allocation) {
		if a.Process == h.Key && wanted[a.Type] != nil && a.Sampled {
			sampled[a.Type] = true
		}
		// Whatever was made after the last snapshot may yet be kept.
		if a.Process == h.Key && wanted[a.Type] != nil && !a.Sampled && a.Nanos <= h.Latest().Nanos {
			if made[a.Type] == nil {
				made[a.Type] = map[table.StackID]int64{}
			}
			made[a.Type][a.Stack] += a.Count
		}
	})
	alive := map[string]int64{}
	for _, tally := range types.Types {
		alive[tally.Name] = tally.Counts[slices.Index(types.Snapshots, h.Latest())]
		if wanted[tally.Name] != nil && made[tally.Name] == nil && (sampled[tally.Name] || graph.HasNew(tally.Name)) {
			addEstimate(result, h, wanted[tally.Name], max(0, alive[tally.Name]-tally.Counts[0]))
		}
		delete(sampled, tally.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(sampled)) {
		if made[name] == nil {
			addEstimate(result, h, wanted[name], 0)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(made)) {
		grows := false
		for i := range result.Report.Findings {
			if f := &result.Report.Findings[i]; f.ProcessKey == h.Key && f.Resource == resource.Object.Name && f.Type == name {
				grows = true
				addMade(f, result, made[name], 0)
			}
		}
		if !grows {
			f := finding.Finding{
				ID: wanted[name].ID, Verdict: finding.Balanced, Resource: resource.Object.Name, Type: name,
				PID: h.PID, Process: h.Name, ProcessKey: h.Key, Outstanding: alive[name],
			}
			addMade(&f, result, made[name], alive[name])
			result.Report.Findings = append(result.Report.Findings, f)
		}
	}
	return err
}

// addEstimate serves a trace with no log of allocations, such as an attached one, in which a type is still seen to be made.
// It takes as many to have been made, for each byte that the process allocated, as piled up before.
func addEstimate(result *analyze.Result, h *heap.Heap, was *finding.Finding, grown int64) {
	grows := slices.ContainsFunc(result.Report.Findings, func(f finding.Finding) bool { return f.ProcessKey == h.Key && f.ID == was.ID })
	if grows || was.PerByte == 0 {
		return
	}
	f := finding.Finding{
		ID: was.ID, Verdict: finding.Balanced, Resource: was.Resource, Type: was.Type, PID: h.PID, Process: h.Name, ProcessKey: h.Key,
		Opened: int64(was.PerByte * float64(heap.Allocated(h.Whole()))), Outstanding: grown,
	}
	// With no stacks to tell them apart, it stands for every route of the old finding.
	for _, path := range was.Shares() {
		f.Paths = append(f.Paths, finding.Path{Frames: path.Frames, Route: path.Route, Opened: f.Opened * path.Outstanding / was.Outstanding, Outstanding: grown * path.Outstanding / was.Outstanding})
	}
	result.Report.Findings = append(result.Report.Findings, f)
}

// addMade gives a finding a path for each stack that made its type. Survivors of unknown origin count against every route.
func addMade(f *finding.Finding, result *analyze.Result, made map[table.StackID]int64, unplaced int64) {
	var total int64
	charged := map[route]int64{}
	for _, stack := range slices.Sorted(maps.Keys(made)) {
		count := made[stack]
		total += count
		if i := slices.IndexFunc(f.Paths, func(p finding.Path) bool { return p.Stack == stack }); i >= 0 {
			f.Paths[i].Opened = max(f.Paths[i].Opened, count)
		} else if len(f.Paths) > 0 || f.Verdict == finding.Balanced {
			path := finding.Path{Stack: stack, Frames: result.Stacks.Stack(stack).Frames(), Opened: count}
			path.Outstanding = min(count, unplaced-charged[routeOf(f, path)])
			charged[routeOf(f, path)] += path.Outstanding
			f.Paths = append(f.Paths, path)
		}
	}
	f.Opened = max(f.Opened, total)
}
