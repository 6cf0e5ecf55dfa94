package dotnet

import (
	"cmp"
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// CreditOwners finds the handles that a finalizer had another thread close, as a FileSystemWatcher's does.
// The close looks like the program's own, but the type that opened them was finalized about as often.
func CreditOwners(p *detect.Process) {
	byType := map[string][]table.Finalization{}
	for _, row := range p.Finalizations {
		if p.Window.Holds(row.Nanos) && !handleWrapper.MatchString(row.Type) {
			byType[row.Type] = append(byType[row.Type], row)
		}
	}
	collected := map[int32]int64{}
	for _, gc := range p.GCs {
		collected[gc.Number] = gc.Nanos
	}
	for owner, rows := range byType {
		var finalized int64
		functions := map[string]bool{}
		for _, row := range rows {
			finalized += row.Count
			if g := p.SiteOf(row.Stack); g.Origin == frames.Program {
				functions[g.Line().Function] = true
			}
		}
		if finalized < judge.MinForSite {
			continue
		}
		opened := detect.Filter(p.Groups, func(g *frames.Group) bool {
			kernel := g.Resource == resource.Handle.Name && !g.Objects && g.Managed
			return kernel && slices.ContainsFunc(g.Beneath(), func(function string) bool { return strings.HasPrefix(function, owner+".") })
		})
		for _, site := range detect.Partition(opened, func(g *frames.Group) [2]string { return [2]string{g.Line().Function, g.Type} }) {
			if madeHere := len(functions) == 0 || functions[site[0].Line().Function]; madeHere && waitedFor(p, site, rows, finalized, collected) {
				credit(site, rows, finalized)
			}
		}
	}
}

// waitedFor is true if some groups had about as many open as each collection finalized, and no finalizer is seen to close their type itself.
// Collected holds the time of each collection, by its number.
func waitedFor(p *detect.Process, groups []*frames.Group, rows []table.Finalization, finalized int64, collected map[int32]int64) bool {
	var direct, waiting int64
	for _, g := range p.Groups {
		if g.Type == groups[0].Type {
			direct += g.Finalized
		}
	}
	spans := p.Series(groups)
	for _, row := range rows {
		// A row has the time of its pass's last finalizer, and the closes may come any time after the collection.
		began := min(row.Nanos, cmp.Or(collected[row.GC], row.Nanos))
		var open int64
		for _, span := range spans[p.Intervals.At(began) : p.Intervals.At(row.Nanos)+1] {
			open = max(open, span.Peak)
		}
		waiting += min(row.Count, open)
	}
	return 2*direct < finalized && 2*waiting >= finalized
}

func credit(groups []*frames.Group, rows []table.Finalization, finalized int64) {
	for i, g := range groups {
		// The loaded group serves later diagnoses too.
		credited := *g.Group
		credited.Finalized = min(finalized, g.Opened-g.Outstanding)
		finalized, g.Group = finalized-credited.Finalized, &credited
		if i == 0 {
			for _, row := range rows {
				credited.Passes = append(credited.Passes, series.Change{Nanos: row.Nanos, By: int32(row.Count)})
			}
		}
	}
}
