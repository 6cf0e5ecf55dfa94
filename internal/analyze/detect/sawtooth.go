package detect

import (
	"maps"
	"slices"
	"sort"

	"leaktrace/internal/analyze/series"
)

// ReleasedByGC counts what the finalizer closed after each of the process's collections.
func (p *Process) ReleasedByGC(c *Cluster) map[int]int64 {
	released := map[int]int64{}
	for _, g := range c.Groups {
		for _, pass := range g.Passes {
			if i := sort.Search(len(p.GCs), func(i int) bool { return p.GCs[i].Nanos > pass.Nanos }); i > 0 {
				released[i-1] += int64(pass.By)
			}
		}
	}
	return released
}

// Sawtooth is the count of SafeHandles, as far as it follows from what each collection released.
func (p *Process) Sawtooth(c *Cluster) (teeth series.Series) {
	const slope = 8
	released, from := p.ReleasedByGC(c), p.Capabilities[c.Groups[0].Resource].Nanos
	for _, index := range slices.Sorted(maps.Keys(released)) {
		gc, n := p.GCs[index], released[index]
		for i := int64(1); i <= slope; i++ {
			s := series.Sample(from+(gc.Nanos-from)*i/slope, n*i/slope)
			s.Floor, s.Basis = n*(i-1)/slope, series.Assumed
			teeth = append(teeth, s)
		}
		teeth[len(teeth)-1].Basis = series.Released
		from = gc.Nanos + gc.DurationNanos
		teeth = append(teeth, series.Span{End: from, Peak: n, Basis: series.Assumed})
	}
	return teeth
}
