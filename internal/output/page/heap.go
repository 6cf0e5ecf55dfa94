package page

import (
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
)

// These limits apply to the program's own types and to the others apart, so that neither crowds the other out.
const (
	maxTypes = 15
	// Each search for root paths walks the whole heap.
	maxExplainedTypes = 8
)

const maxRootPaths = 4

// maxColumns is how many snapshots fit across a sheet of paper.
const maxColumns = 6

// heapView is one process's snapshots side by side.
type heapView struct {
	*heap.Types
	// Columns are the positions of the snapshots that are shown, spread from the first to the last.
	Columns []int
	Rows    []typeRow
	Omitted int
}

// typeRow is a type, and for the first few what keeps its objects alive.
type typeRow struct {
	heap.Tally
	Roots *heap.Roots
}

// namedTypes are those of a process's suspects and findings. The table has them, however small they are.
func namedTypes(report *finding.Report, h *heap.Heap) map[string]bool {
	named := map[string]bool{}
	for _, s := range report.Suspects {
		named[s.Type] = named[s.Type] || s.PID == h.PID
	}
	for i := range report.Findings {
		if f := &report.Findings[i]; f.ProcessKey == h.Key && f.Listed() {
			named[f.Type] = true
		}
	}
	return named
}

func newHeapView(h *heap.Heap, named map[string]bool) (heapView, error) {
	graph, err := h.Graph(0)
	if err != nil {
		return heapView{}, err
	}
	types, err := h.Types(graph)
	if err != nil {
		return heapView{}, err
	}
	v := heapView{Types: types}
	shown := min(maxColumns, len(types.Snapshots))
	for column := range shown {
		v.Columns = append(v.Columns, column*(len(types.Snapshots)-1)/max(1, shown-1))
	}
	seen := map[bool]int{}
	for _, tally := range types.Types {
		if seen[tally.Own]++; seen[tally.Own] > maxTypes && !named[tally.Name] {
			v.Omitted++
			continue
		}
		row := typeRow{Tally: tally}
		if seen[tally.Own] <= maxExplainedTypes || named[tally.Name] && tally.Own {
			// A type whose objects have all gone has no roots, and its name may then fit another type.
			if roots, err := graph.Roots(tally.Name, maxRootPaths); err == nil && roots.Type == tally.Name {
				row.Roots = roots
			}
		}
		v.Rows = append(v.Rows, row)
	}
	return v, nil
}
