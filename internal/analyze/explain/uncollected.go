package explain

import (
	"slices"
	"sort"

	"leaktrace/internal/resource"
)

// doubtUncollected asks whether managed objects would have closed these handles, had they been collected.
func doubtUncollected(p *process, c *cluster) *ruling {
	g := c.groups[0]
	generation, needed := int32(0), float64(enoughSurvivors)
	switch {
	case c.finalized >= g.enough():
		// Where the finalizer does close them, the rest may be the last tooth, or have been promoted.
		generation, needed = oldestGeneration, max(needed, c.growth.settled()/4)
	case g.Resource != resource.Handle.Name || !g.managed:
		return nil
	}
	if p.outlived(c, generation) >= needed {
		return nil
	}
	r := unclear("no garbage collection was seen while they piled up, so their finalizers may yet close them",
		"Record until a collection has run, or force one with `leaktrace snapshot`: if the count drops they are undisposed, and if not they leak.")
	return &r
}

// oldestGeneration is that of a full collection.
const oldestGeneration = 2

// outlived is how many stayed open through the last collection of at least a generation.
func (p *process) outlived(c *cluster, generation int32) float64 {
	for _, gc := range slices.Backward(p.gcs) {
		if gc.Generation < generation {
			continue
		}
		if i := sort.Search(len(p.intervals), func(i int) bool { return p.intervals[i] > gc.Nanos }); i > 0 {
			return c.growth.floor[i-1]
		}
	}
	return 0
}
