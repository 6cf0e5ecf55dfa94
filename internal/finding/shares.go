package finding

import (
	"hash/maphash"
	"slices"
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

var routeSeed = maphash.MakeSeed()

// RouteOf identifies the program's own functions on a stack, or all if it has none, across runs and rebuilds.
// It is 0 for no frames, and holds only within this process.
func RouteOf(frames []*Frame) uint64 {
	if len(frames) == 0 {
		return 0
	}
	var hash maphash.Hash
	hash.SetSeed(routeSeed)
	anyOwn, last := slices.ContainsFunc(frames, func(f *Frame) bool { return f.Own }), Frame{}
	for _, f := range frames {
		named := Frame{Module: f.Module, Function: f.Function}
		if f.Function == "" {
			named.Offset = f.Offset
		}
		if (f.Own || !anyOwn) && named != last {
			maphash.WriteComparable(&hash, named)
			last = named
		}
	}
	return hash.Sum64()
}
