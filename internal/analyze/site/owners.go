package site

import (
	"slices"
	"strings"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
)

// creditOwners finds the handles that a finalizer had another thread close, as a FileSystemWatcher's does.
// The close looks like the program's own, but the type that opened them was finalized about as often.
func (p *Process) creditOwners(set *stacks.Set) {
	byType := map[string][]table.Finalization{}
	for _, row := range p.Finalizations {
		if p.Window.Holds(row.Nanos) && !load.HandleWrapper.MatchString(row.Type) {
			byType[row.Type] = append(byType[row.Type], row)
		}
	}
	for owner, rows := range byType {
		var finalized int64
		functions := map[string]bool{}
		for _, row := range rows {
			finalized += row.Count
			if g := Of(set.Stack(row.Stack)); g.Author == ByProgram {
				functions[g.Line().Function] = true
			}
		}
		if finalized < judge.Some {
			continue
		}
		opened := slices.DeleteFunc(slices.Clone(p.Groups), func(g *Group) bool {
			kernel := g.Resource == resource.Handle.Name && !g.Objects && g.Managed
			return !kernel || !slices.ContainsFunc(g.Beneath(), func(function string) bool { return strings.HasPrefix(function, owner+".") })
		})
		if slices.ContainsFunc(opened, func(g *Group) bool { return g.Finalized > 0 }) {
			continue // this type closes its own
		}
		for _, site := range partition(opened, func(g *Group) Line { return g.Line() }) {
			// Without the owners' stacks, only a type with one site can be told.
			alone := len(site.Groups) == len(opened)
			if alone || functions[site.Groups[0].Line().Function] {
				credit(site.Groups, rows, finalized)
			}
		}
	}
}

func credit(groups []*Group, rows []table.Finalization, finalized int64) {
	for i, g := range groups {
		// The loaded group serves later diagnoses too.
		credited := *g.Group
		credited.Finalized = min(finalized, g.Opened-g.Outstanding)
		finalized, g.Group = finalized-credited.Finalized, &credited
		if i == 0 {
			for _, row := range rows {
				credited.Passes = append(credited.Passes, load.Change{Nanos: row.Nanos, By: int32(row.Count)})
			}
		}
	}
}
