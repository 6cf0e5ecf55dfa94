package explain

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
)

// describe fills in the stack and the paths, with as much detail as the finding's rank earns.
func (it *item) describe(detail Detail, rank int) {
	whole := detail == Everything || it.Verdict != finding.Balanced && (detail == Listed || rank < briefFindings)
	if detail == Routes {
		whole = it.Verdict.NeedsAttention()
	}
	if it.main == nil {
		it.Stack = append([]finding.Frame{}, it.Stack...)
		return
	}
	lead := cmp.Or(it.lead, it.main).Path
	it.Stack = copyFrames(lead[:min(1, len(lead))])
	for _, g := range it.cluster.Groups {
		path := finding.Path{Stack: g.Stack, Ordinal: g.Ordinal, Opened: g.Opened, Outstanding: g.Outstanding, Finalized: g.Finalized}
		// The heap has counted those that no event shows, and does not say by which path they came.
		if it.Outstanding > it.cluster.Outstanding {
			path.Outstanding = g.Opened * it.Outstanding / it.Opened
		}
		if whole {
			path.Frames = copyFrames(g.Path)
		} else if detail == Routes {
			path.Route = finding.RouteOf(g.Path)
		}
		it.Paths = append(it.Paths, path)
	}
	if whole {
		if it.Stack = copyFrames(lead); it.Curve == nil && detail != Routes {
			it.Curve = it.points()
		}
	}
}

func copyFrames(path []*finding.Frame) []finding.Frame {
	frames := make([]finding.Frame, len(path))
	for i, f := range path {
		frames[i] = *f
	}
	return frames
}

// points draws the count. Within a window it draws only the survivors from there.
func (it *item) points() []finding.Point {
	p, groups := it.process, it.cluster.Groups
	if it.main.Objects {
		return it.finalizerTeeth()
	} else if p.Window != nil {
		var born []int64
		for _, g := range groups {
			born = append(born, g.Born...)
		}
		groups = []*site.Group{p.Survivors(it.main, born)}
	}
	return points(p.Spans(groups))
}

func points(spans []judge.Span) []finding.Point {
	points := make([]finding.Point, len(spans))
	for i, s := range spans {
		points[i] = finding.Point{Nanos: s.End, Floor: s.Floor, Peak: s.Peak, Value: s.Open}
	}
	return points
}

// releasedByGC counts what the finalizer closed after each of the process's collections.
func (it *item) releasedByGC() map[int]int64 {
	released := map[int]int64{}
	for _, g := range it.cluster.Groups {
		for _, pass := range g.Passes {
			if i := sort.Search(len(it.process.GCs), func(i int) bool { return it.process.GCs[i].Nanos > pass.Nanos }); i > 0 {
				released[i-1] += int64(pass.By)
			}
		}
	}
	return released
}

// finalizerTeeth draws the sawtooth of SafeHandles from what each collection released.
func (it *item) finalizerTeeth() (points []finding.Point) {
	const slope = 8
	released, from := it.releasedByGC(), it.process.Sights[it.Resource].Nanos
	for _, index := range slices.Sorted(maps.Keys(released)) {
		gc, n := it.process.GCs[index], released[index]
		for i := int64(1); i <= slope; i++ {
			points = append(points, finding.Point{Nanos: from + (gc.Nanos-from)*i/slope, Floor: n * (i - 1) / slope, Peak: n * i / slope, Value: n * i / slope, Basis: finding.Assumed})
		}
		points[len(points)-1].Basis = finding.Released
		from = gc.Nanos + gc.DurationNanos
		points = append(points, finding.Point{Nanos: from, Peak: n, Basis: finding.Assumed})
	}
	return points
}

// topNames lists the commonest names among survivors.
func topNames(groups []*site.Group) (names []finding.Name) {
	const shown = 5
	counts := map[string]int64{}
	for _, g := range groups {
		for name, n := range g.Names {
			counts[name] += n
		}
	}
	for name, n := range counts {
		names = append(names, finding.Name{Name: name, Count: n})
	}
	slices.SortFunc(names, func(a, b finding.Name) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name)) })
	return slices.Clone(names[:min(len(names), shown)])
}
