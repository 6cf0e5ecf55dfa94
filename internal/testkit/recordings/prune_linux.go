package recordings

import (
	"errors"
	"slices"

	"leaktrace/internal/table"
	"leaktrace/trace"
)

type methodKey struct {
	process table.ProcessKey
	method  int64
}

// unusedCodeFilters says, for each row of the tables methods and il_maps, whether a stack passes through its method.
func unusedCodeFilters(r *trace.Reader) (map[string]*rowFilter, error) {
	addresses := map[table.ProcessKey][]int64{}
	stacksErr := trace.Scan(r, func(s *table.RawStack) { addresses[s.Process] = append(addresses[s.Process], s.Addresses...) })
	for _, all := range addresses {
		slices.Sort(all)
	}
	used := map[methodKey]bool{}
	var methods, ilMaps rowFilter
	methodsErr := trace.Scan(r, func(m *table.Method) {
		// A return address may lie one past the end of its caller.
		all := addresses[m.Process]
		next, _ := slices.BinarySearch(all, m.Start+1)
		onStack := next < len(all) && all[next] <= m.Start+int64(m.Size)
		methods.keep = append(methods.keep, onStack)
		if onStack {
			used[methodKey{m.Process, m.MethodID}] = true
		}
	})
	mapsErr := trace.Scan(r, func(m *table.ILMap) { ilMaps.keep = append(ilMaps.keep, used[methodKey{m.Process, m.MethodID}]) })
	return map[string]*rowFilter{"methods": &methods, "il_maps": &ilMaps}, errors.Join(stacksErr, methodsErr, mapsErr)
}

// rowFilter holds a decision for each row of a table, in the order of its parts. A nil one keeps all.
type rowFilter struct{ keep []bool }

func (f *rowFilter) keepsNext() bool {
	if f == nil {
		return true
	}
	kept := f.keep[0]
	f.keep = f.keep[1:]
	return kept
}
