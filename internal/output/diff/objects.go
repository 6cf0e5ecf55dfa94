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
	wanted := map[string]string{} // the id of each type's worst finding
	for _, f := range slices.Backward(before.Findings) {
		if f.Resource == resource.Object.Name && f.Verdict.NeedsAttention() {
			wanted[f.Type] = f.ID
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	heaps, err := heap.Open(result.Trace, result.Owners)
	if err != nil {
		return err
	}
	for _, h := range heaps {
		if err := countHeap(result, h, wanted); err != nil {
			return err
		}
	}
	return nil
}

func countHeap(result *analyze.Result, h *heap.Heap, wanted map[string]string) error {
	graph, err := h.Graph(0)
	if err != nil {
		return err
	}
	types, err := h.Types(graph)
	if err != nil || types.From == types.To {
		return err // without two complete snapshots, growth would not have shown
	}
	made := map[string]map[table.StackID]int64{}
	err = trace.Scan(result.Trace, func(a *table.Allocation) {
		// Whatever was made after the last snapshot may yet be kept.
		if a.Process == h.Key && wanted[a.Type] != "" && !a.Sampled && a.Nanos <= h.Latest().Nanos {
			if made[a.Type] == nil {
				made[a.Type] = map[table.StackID]int64{}
			}
			made[a.Type][a.Stack] += a.Count
		}
	})
	alive := map[string]int64{}
	for _, tally := range types.Types {
		alive[tally.Name] = tally.Counts[slices.Index(types.Snapshots, h.Latest())]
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
				ID: wanted[name], Verdict: finding.Balanced, Resource: resource.Object.Name, Type: name,
				PID: h.PID, Process: h.Name, ProcessKey: h.Key, Outstanding: alive[name],
			}
			addMade(&f, result, made[name], alive[name])
			result.Report.Findings = append(result.Report.Findings, f)
		}
	}
	return err
}

// addMade gives a finding a path for each stack that made its type. Survivors of unknown origin count against every one.
func addMade(f *finding.Finding, result *analyze.Result, made map[table.StackID]int64, unplaced int64) {
	var total int64
	for stack, count := range made {
		total += count
		if i := slices.IndexFunc(f.Paths, func(p finding.Path) bool { return p.Stack == stack }); i >= 0 {
			f.Paths[i].Opened = max(f.Paths[i].Opened, count)
		} else if len(f.Paths) > 0 || f.Verdict == finding.Balanced {
			f.Paths = append(f.Paths, finding.Path{Stack: stack, Frames: result.Stacks.Stack(stack).Frames(), Opened: count, Outstanding: min(count, unplaced)})
		}
	}
	f.Opened = max(f.Opened, total)
}
