package agent

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// tally learns from a recording's rows what its status line shows. A nil tally ignores them.
type tally struct {
	code       *stacks.CodeMap
	targets    map[table.ProcessKey]*target
	sawTarget  bool
	sawHandles bool
	busiest    Status
}

type target struct {
	table.Owner
	stacks map[table.StackID]table.RawStack
	open   map[table.Group]int64
	// first and handles are samples of the system's count, and moved is when they first differed.
	first, handles int64
	moved          time.Time
}

func newTally() *tally {
	return &tally{code: stacks.NewCodeMap(), targets: map[table.ProcessKey]*target{}}
}

func (w *tally) see(row trace.Row) {
	if w == nil {
		return
	}
	switch row := row.(type) {
	case *table.Process:
		w.seeProcess(row)
	case *table.Module:
		if w.targets[row.Process] != nil {
			w.code.AddModule(row)
		}
	case *table.Method:
		if w.targets[row.Process] != nil && !row.Dynamic {
			w.code.AddMethod(row)
		}
	case *table.RawStack:
		if t := w.targets[row.Process]; t != nil {
			t.stacks[row.Stack] = *row
		}
	case *table.StackCount:
		w.sawHandles = w.sawHandles || row.Resource == resource.Handle.Name
		if t := w.targets[row.Process]; t != nil && (row.Attribution == table.FromEvent || row.Attribution == table.FromTarget) {
			if t.open[row.Group] = row.Open; row.Open == 0 {
				delete(t.open, row.Group)
			}
		}
	case *table.HandleCount:
		if t := w.targets[row.Process]; t != nil {
			if t.first, t.handles = cmp.Or(t.first, row.Handles), row.Handles; t.handles != t.first && t.moved.IsZero() {
				t.moved = time.Now()
			}
		}
	}
}

func (w *tally) seeProcess(row *table.Process) {
	w.sawTarget = w.sawTarget || row.Target && row.PID != 0
	switch {
	case row.Op == table.OpEnd:
		delete(w.targets, row.Process)
		w.code.Forget(row.Process)
	case row.Target && row.PID != 0 && w.targets[row.Process] == nil:
		w.targets[row.Process] = &target{Owner: row.Owner, stacks: map[table.StackID]table.RawStack{}, open: map[table.Group]int64{}}
	}
}

// findBusiestSite names the frame of the program's own that has gained the most open handles since the start.
func (w *tally) findBusiestSite() {
	if w == nil {
		return
	}
	const candidates = 16
	w.busiest = Status{}
	for _, t := range w.targets {
		groups := slices.SortedFunc(maps.Keys(t.open), func(a, b table.Group) int { return cmp.Compare(t.open[b], t.open[a]) })
		for _, g := range groups[:min(len(groups), candidates)] {
			if t.open[g] <= max(1, w.busiest.SiteOpen) {
				break
			}
			if site := w.siteOf(t.stacks[g.Stack]); site != "" {
				w.busiest = Status{Site: site, SiteType: g.Type, SiteOpen: t.open[g]}
			}
		}
	}
}

func (w *tally) siteOf(stack table.RawStack) string {
	for _, l := range w.code.Place(&stack).Locations {
		if l.Label(stacks.Ownership{}); l.Frames[0].Own {
			return l.Frames[0].String()
		}
	}
	return ""
}

func (w *tally) describe(status *Status) {
	if w == nil {
		return
	}
	status.Site, status.SiteType, status.SiteOpen = w.busiest.Site, w.busiest.SiteType, w.busiest.SiteOpen
	for _, t := range w.targets {
		if t.handles > 0 {
			status.Handles = max(status.Handles, 0) + t.handles
		}
	}
}
