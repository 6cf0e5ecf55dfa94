package site

import (
	"cmp"
	"slices"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
)

// completeCutStacks finds whole stacks for the rare walks that ended in jitted code. On Windows the runtime withdraws
// its unwind tables for a moment whenever it enlarges them, and the kernel then stops at the first such frame.
func completeCutStacks(p *load.Process, set *stacks.Set) map[*load.Group]*stacks.Stack {
	type end struct {
		depth   int
		address int64
	}
	cutAt := map[end][]*load.Group{}
	for _, g := range p.Groups {
		s := set.Stack(g.Stack)
		if g.Opened < judge.Few && p.Sights[g.Resource].Stacks == table.WholeStacks && endsInManagedCode(s) {
			last := end{len(s.Addresses) - 1, s.Addresses[len(s.Addresses)-1]}
			cutAt[last] = append(cutAt[last], g)
		}
	}
	fitting := map[*load.Group][]*load.Group{}
	for _, whole := range p.Groups {
		s := set.Stack(whole.Stack)
		if s == nil || endsInManagedCode(s) {
			continue
		}
		for i, address := range s.Addresses {
			for _, cut := range cutAt[end{i, address}] {
				if cut.Type == whole.Type && slices.Equal(set.Stack(cut.Stack).Addresses, s.Addresses[:i+1]) {
					fitting[cut] = append(fitting[cut], whole)
				}
			}
		}
	}
	completed := map[*load.Group]*stacks.Stack{}
	for cut, wholes := range fitting {
		// Where several lines fit, it could be any of them.
		line := Of(set.Stack(wholes[0].Stack)).Line()
		if !slices.ContainsFunc(wholes, func(g *load.Group) bool { return Of(set.Stack(g.Stack)).Line() != line }) {
			busiest := slices.MaxFunc(wholes, func(a, b *load.Group) int { return cmp.Compare(a.Opened, b.Opened) })
			completed[cut] = set.Stack(busiest.Stack)
		}
	}
	return completed
}

func endsInManagedCode(s *stacks.Stack) bool {
	return s != nil && len(s.Locations) > 0 && s.Locations[len(s.Locations)-1].Method != ""
}
