package page

import "leaktrace/internal/analyze/heap"

// These limits apply to the program's own types and to the others apart, so that neither crowds the other out.
const (
	maxTypes = 15
	// Each search for root paths walks the whole heap.
	maxExplainedTypes = 8
)

const maxRootPaths = 4

// heapView is one process's snapshots side by side.
type heapView struct {
	*heap.Types
	Rows    []typeRow
	Omitted int
}

// typeRow is a type, and for the first few what keeps its objects alive.
type typeRow struct {
	heap.Tally
	Roots *heap.Roots
}

func newHeapView(h *heap.Heap) (heapView, error) {
	graph, err := h.Graph(0)
	if err != nil {
		return heapView{}, err
	}
	types, err := h.Types(graph)
	if err != nil {
		return heapView{}, err
	}
	v := heapView{Types: types}
	seen := map[bool]int{}
	for _, tally := range types.Types {
		if seen[tally.Own]++; seen[tally.Own] > maxTypes {
			v.Omitted++
			continue
		}
		row := typeRow{Tally: tally}
		if seen[tally.Own] <= maxExplainedTypes {
			// A type whose objects have all gone has no roots, and its name may then fit another type.
			if roots, err := graph.Roots(tally.Name, maxRootPaths); err == nil && roots.Type == tally.Name {
				row.Roots = roots
			}
		}
		v.Rows = append(v.Rows, row)
	}
	return v, nil
}
