package finding

import (
	"slices"

	"github.com/zeebo/xxh3"
)

// Shares returns paths that add up to the finding: its Paths, and one more for any counts that they leave out.
// That one has the finding's Stack if there are no Paths, and no frames otherwise.
func (f Finding) Shares() []Path {
	rest := Path{Frames: f.Stack, Opened: f.Opened, Outstanding: f.Outstanding, Finalized: f.Finalized}
	if len(f.Paths) == 0 {
		return []Path{rest}
	}
	rest.Frames = nil
	for _, p := range f.Paths {
		rest.Opened = max(0, rest.Opened-p.Opened)
		rest.Outstanding = max(0, rest.Outstanding-p.Outstanding)
		rest.Finalized = max(0, rest.Finalized-p.Finalized)
	}
	if rest.Opened+rest.Outstanding+rest.Finalized == 0 {
		return f.Paths
	}
	return append(slices.Clip(f.Paths), rest)
}

// RouteOf identifies the program's own functions on a stack, or all if it has none, across runs and rebuilds.
// It is 0 for no frames. JSON reports store it, so a change makes them useless as baselines.
func RouteOf(frames []*Frame) uint64 {
	if len(frames) == 0 {
		return 0
	}
	var route uint64
	anyOwn, last := slices.ContainsFunc(frames, func(f *Frame) bool { return f.Own }), Frame{}
	for _, f := range frames {
		named := Frame{Module: f.Module, Function: f.Function}
		if f.Function == "" {
			named.Offset = f.Offset
		}
		if (f.Own || !anyOwn) && named != last {
			route = xxh3.HashStringSeed(named.Module, route+named.Offset)
			route = xxh3.HashStringSeed(named.Function, route)
			last = named
		}
	}
	return route
}

// RouteID is the path's, from its frames if need be.
func (p Path) RouteID() uint64 {
	if p.Route != 0 {
		return p.Route
	}
	frames := make([]*Frame, len(p.Frames))
	for i := range frames {
		frames[i] = &p.Frames[i]
	}
	return RouteOf(frames)
}

// Routes sums the finding's Paths by their routes.
func (f *Finding) Routes() (routes []Path) {
	places := map[[2]uint64]int{}
	for _, p := range f.Paths {
		key := [2]uint64{p.RouteID(), uint64(p.Ordinal)}
		if _, known := places[key]; !known {
			places[key] = len(routes)
			routes = append(routes, Path{Route: key[0], Ordinal: p.Ordinal})
		}
		sum := &routes[places[key]]
		sum.Opened += p.Opened
		sum.Outstanding += p.Outstanding
		sum.Finalized += p.Finalized
	}
	return routes
}
