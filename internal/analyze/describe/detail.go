package describe

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
)

// Detail says which findings get their whole stack, their paths' frames and their curve.
// The rest carry only their site, which matters with 100,000 of them.
type Detail int

// The levels of detail.
const (
	Listed     Detail = iota // every finding that is not balanced, or has something unclosed
	Brief                    // only the first findings, which is all that a short text shows
	Everything               // all
	Routes                   // the stacks of those that need attention, the route of every path, and no curves
)

// briefFindings is more than a text shows in full, and chartedFindings as many as a page does.
const briefFindings, chartedFindings = 100, 300

// addDetail fills in the stack, the paths and the curve, as far as the finding's rank earns them.
func (w *writer) addDetail(detail Detail, rank int) {
	whole := detail == Everything || (w.f.Verdict != finding.Balanced || w.f.Unclosed > 0) && (detail == Listed || rank < briefFindings)
	if detail == Routes {
		whole = w.decision.Listed()
	}
	if w.Site.Group != nil && whole && w.f.Runtime == "" {
		w.f.Stack = copyFrames(w.Site.Path)
	}
	if whole && detail != Routes && (rank < chartedFindings || w.decision.Noteworthy()) {
		w.f.Curve = w.curve()
	}
	for _, g := range w.pathGroups() {
		path := finding.Path{Stack: g.Stack, Ordinal: g.Ordinal, Opened: g.Opened, Outstanding: g.Outstanding, Finalized: g.Finalized}
		// The heap has counted those that no event shows, and does not say by which path they came.
		if w.Cluster != nil && w.f.Outstanding > w.Cluster.Outstanding {
			path.Outstanding = g.Opened * w.f.Outstanding / w.Opened
			path.Finalized = min(path.Finalized, w.f.Finalized)
		}
		if whole {
			path.Frames = copyFrames(g.Path)
		} else if detail == Routes {
			path.Route = finding.RouteOf(g.Path)
		}
		w.f.Paths = append(w.f.Paths, path)
	}
}

// pathGroups has one for each distinct stack that the finding covers.
func (w *writer) pathGroups() (groups []*frames.Group) {
	var counts heap.Stacks
	switch {
	case w.Cluster != nil:
		return w.Cluster.Groups
	case w.Growth != nil:
		counts = w.Growth.Stacks
	case w.Site.Group != nil:
		counts = heap.Stacks{w.Site.Calls.ID: 0}
	}
	for _, id := range slices.Sorted(maps.Keys(counts)) {
		if g := w.p.SiteOf(id); len(g.Path) > 0 {
			g.Stack, g.Opened, g.Outstanding = id, counts[id], counts[id]
			groups = append(groups, g)
		}
	}
	return groups
}

// asyncResume goes on with a method after an await. What lies outside it completed the task, and is not the method's caller.
var asyncResume = regexp.MustCompile(`^System\.Runtime\.CompilerServices\.[\w.]*AsyncStateMachineBox\.`)

// copyFrames shows each async method once.
func copyFrames(path []*finding.Frame) []finding.Frame {
	shown := make([]finding.Frame, 0, len(path))
	started := false
	for i, f := range path {
		switch {
		case i == 0 || !strings.HasSuffix(f.Module, ".dll"):
		case path[0].Own && asyncResume.MatchString(f.Function):
			return shown
		case frames.AsyncStart.MatchString(f.Function):
			started = true
			continue
		case f.Line == 0 && isStubOf(f, &shown[len(shown)-1]) && (started || shown[len(shown)-1].Line > 0):
			continue
		}
		shown, started = append(shown, *f), false
	}
	return shown
}

// isStubOf is true of a frame that is named for the same method. The compiler calls an async Main from one named <Main>.
func isStubOf(stub, method *finding.Frame) bool {
	return strings.Replace(stub.Function, "<Main>", "Main", 1) == method.Function
}

// curve is the count over time. Within a window it has only what was opened there.
func (w *writer) curve() series.Series {
	if w.cachedCurve == nil {
		w.cachedCurve = w.buildCurve()
	}
	return w.cachedCurve
}

func (w *writer) buildCurve() series.Series {
	switch c := w.counted; {
	case c.Total != nil:
		return c.Total.Counts
	case c.Growth != nil && c.Growth.Shape != detect.Buffer:
		return c.Growth.Counts
	case c.Stall != nil && c.Stall.Queued != nil:
		return c.Stall.Queued[0].Growth.Counts
	case c.Cluster == nil:
		return nil
	case c.Main.Objects:
		return w.p.Sawtooth(c.Cluster)
	case w.p.Window != nil:
		return w.p.SeriesInWindow(c.Cluster)
	}
	return w.p.Series(w.Cluster.Groups)
}

// topNames lists the commonest names among outstanding things.
func topNames(groups []*frames.Group) (names []finding.Name) {
	const shown = 5
	counts := map[string]int64{}
	for _, g := range groups {
		for name, n := range g.Names {
			counts[name] += n
		}
	}
	// Among names that are equally common, those of a large family come first, as pool-1 and pool-2 do.
	families, familyOf := map[string]int64{}, make(map[string]string, len(counts))
	for name, n := range counts {
		names = append(names, finding.Name{Name: name, Count: n})
		familyOf[name] = strings.Map(withoutDigits, name)
		families[familyOf[name]] += n
	}
	slices.SortFunc(names, func(a, b finding.Name) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(families[familyOf[b.Name]], families[familyOf[a.Name]]), cmp.Compare(a.Name, b.Name))
	})
	return slices.Clone(names[:min(len(names), shown)])
}

func withoutDigits(r rune) rune {
	if unicode.IsDigit(r) {
		return -1
	}
	return r
}
