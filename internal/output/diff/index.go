package diff

import (
	"slices"

	"leaktrace/internal/finding"
)

// route identifies a way to open a resource, across runs and rebuilds: the program's own functions on the stack.
// A site is split by caller only where callers differ, so a fix can change a finding's id; its routes stay.
type route struct {
	// kind is the resource and the type, or for a path with no frames the finding's id.
	kind      [2]string
	functions uint64
	ordinal   int
}

func routeOf(f *finding.Finding, path finding.Path) route {
	functions := path.RouteID()
	if functions == 0 {
		return route{kind: [2]string{f.ID}}
	}
	return route{[2]string{f.Resource, f.Type}, functions, path.Ordinal}
}

// usage is what went through a route. What only the finalizer released counts as left.
type usage struct{ opened, left int64 }

// group is a set of findings of one trace.
type group []*finding.Finding

// worst keeps the findings with the group's worst verdict.
func (g group) worst() group {
	var kept group
	for _, f := range g {
		switch {
		case len(kept) == 0 || f.Verdict.Severity() > kept[0].Verdict.Severity():
			kept = group{f}
		case f.Verdict == kept[0].Verdict:
			kept = append(kept, f)
		}
	}
	return kept
}

func (g group) side() *Side {
	if g = g.worst(); len(g) == 0 {
		return nil
	}
	side := &Side{Verdict: g[0].Verdict}
	instances := map[[2]int64]bool{}
	for _, f := range g {
		instances[[2]int64{int64(f.ProcessKey), int64(f.PID)}] = true
		side.Processes = append(side.Processes, f.Process)
		side.Opened += f.Opened
		side.Outstanding += f.Outstanding
		side.Finalized += f.Finalized
	}
	slices.Sort(side.Processes)
	side.Processes, side.Instances = slices.Compact(side.Processes), len(instances)
	return side
}

func (g group) routes() map[route]usage {
	routes := map[route]usage{}
	for _, f := range g {
		for _, path := range f.Shares() {
			r := routeOf(f, path)
			routes[r] = usage{routes[r].opened + path.Opened, routes[r].left + path.Outstanding + path.Finalized}
		}
	}
	return routes
}

// index finds one trace's findings by id and by route.
type index struct {
	trace   finding.Trace
	byID    map[string]group
	byRoute map[route]group
	// lines is how many lines of a function open one type. Its key is the route of the first of them.
	lines map[route]int
	// suspects has, for each id that needs attention, its findings with the worst verdict.
	suspects []group
}

func newIndex(report *finding.Report) *index {
	x := &index{trace: report.Trace, byID: map[string]group{}, byRoute: map[route]group{}, lines: map[route]int{}}
	var ids []string
	for i := range report.Findings {
		f := &report.Findings[i]
		if x.byID[f.ID] == nil {
			ids = append(ids, f.ID)
		}
		x.byID[f.ID] = append(x.byID[f.ID], f)
		for r, used := range (group{f}).routes() {
			x.lines[r.atLine(0)] = max(x.linesOf(r), r.ordinal+1)
			// A route that left nothing has no part in a leak, even if the finding covers it.
			if used.left > 0 || !f.Verdict.NeedsAttention() {
				x.byRoute[r] = append(x.byRoute[r], f)
			}
		}
	}
	for _, id := range ids {
		if worst := x.byID[id].worst(); worst[0].Verdict.NeedsAttention() {
			x.suspects = append(x.suspects, worst)
		}
	}
	return x
}

// unplaced reports whether a finding of the same type as f needs attention but has no site.
func (x *index) unplaced(f *finding.Finding) bool {
	return slices.ContainsFunc(x.suspects, func(g group) bool {
		return g[0].Site == "" && g[0].Resource == f.Resource && g[0].Type == f.Type
	})
}

// counterparts returns the findings that share with g, which is from the other trace, its id or a route that left something.
func (x *index) counterparts(g group) group {
	var found group
	seen := map[*finding.Finding]bool{}
	add := func(candidates group) {
		for _, f := range candidates {
			if !seen[f] {
				seen[f], found = true, append(found, f)
			}
		}
	}
	add(x.byID[g[0].ID])
	for r, used := range g.routes() {
		if used.left > 0 {
			add(x.byRoute[r])
		}
	}
	return found
}
