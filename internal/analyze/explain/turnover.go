package explain

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// kind is as much as is known of something older than the trace when it ends. Only a kernel handle tells its type.
type kind struct{ resource, typeName string }

func kindOf(name, typeName string) kind {
	if !resource.Named(name).TypedAtRelease {
		typeName = ""
	}
	return kind{name, typeName}
}

func (p *process) endOlder(k kind, nanos, n int64) {
	if p.olderEnds == nil {
		p.olderEnds = map[kind][]change{}
	}
	p.olderEnds[k] = append(p.olderEnds[k], change{nanos, int32(n)})
}

// doubtTurnover recognises a cache or a set of connections that was full before the trace began.
// Its new entries pile up at a site, while those that they replace have none.
func doubtTurnover(p *process, c *cluster) *ruling {
	k := kindOf(c.groups[0].Resource, c.groups[0].Type)
	// What was merely in flight at the start is gone by then.
	from, to := sort.SearchFloat64s(c.growth.axis, 1.0/3), p.intervalAt(c.last)
	if from >= to {
		return nil
	}
	var ended int64
	for _, end := range p.olderEnds[k] {
		if end.nanos > p.intervals[from] && end.nanos <= p.intervals[to] {
			ended += int64(end.by)
		}
	}
	if ended == 0 {
		return nil
	}
	ofKind := slices.DeleteFunc(slices.Clone(p.groups), func(g *group) bool {
		return g.Attribution == table.FromBefore || kindOf(g.Resource, g.Type) != k
	})
	for _, groups := range [][]*group{c.groups, ofKind} {
		counts := p.curveOf(groups)
		if rise := counts[to].open - counts[from].open; keepPace(ended, rise) {
			r := unclear(fmt.Sprintf("%s that were older than the trace went at the same pace, so these may only replace them", count(ended)),
				"Record for longer than one of them should live, or from the program's start.")
			return &r
		}
	}
	return nil
}

// keepPace allows for chance in two counts of the same flow.
func keepPace(a, b int64) bool {
	low, high := float64(min(a, b)), float64(max(a, b))
	return high-low <= min(high/8+2*math.Sqrt(high), high/2)
}
