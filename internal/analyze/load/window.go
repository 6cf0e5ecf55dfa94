package load

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

func (t *Trace) parseWindow(from, to string) (*series.Window, error) {
	if from == "" && to == "" {
		return nil, nil
	}
	w := &series.Window{To: math.MaxInt64, Label: fmt.Sprintf("between %s and %s", cmp.Or(from, "the start"), cmp.Or(to, "the end"))}
	var err error
	if from != "" {
		w.From, err = t.moment(from, -1)
	}
	if to != "" && err == nil {
		w.To, err = t.moment(to, w.From)
	}
	switch {
	case err != nil:
		return nil, err
	case w.From >= w.To:
		return nil, fmt.Errorf("--from %s is not before --to %s", cmp.Or(from, "0s"), to)
	case w.From > t.Manifest().DurationNanos:
		return nil, fmt.Errorf("--from %s is past the end of the trace, which lasts %s", from, finding.Span(t.Manifest().DurationNanos))
	}
	return w, nil
}

// moment takes the first mark of that name after a time, so that one name can stand at both ends.
func (t *Trace) moment(text string, after int64) (int64, error) {
	var names []string
	at := int64(-1)
	for _, m := range t.Marks {
		if names = append(names, m.Name); m.Name == text && (at < 0 || at <= after) {
			at = m.Nanos
		}
	}
	if at >= 0 {
		return at, nil
	}
	if d, err := time.ParseDuration(text); err == nil {
		return int64(d), nil
	}
	return 0, fmt.Errorf("%q is neither a mark nor a time such as 90s; the trace's marks are: %s", text, cmp.Or(strings.Join(names, ", "), "none"))
}

// countInWindow follows each handle that was opened in the window to its close, since intervals straddle a window's ends.
// Where only outstanding handles were kept, the intervals' counts stand.
func (t *Trace) countInWindow() error {
	if t.Window == nil || t.Manifest().Settings["keep"] == "survivors" {
		return nil
	}
	groups := map[table.Group]*Group{}
	for _, p := range t.byKey {
		for _, g := range slices.Backward(p.Groups) {
			if resource.Named(g.Resource).Logged && g.Attribution != table.FromBefore {
				g.Opened, g.Finalized, g.Passes = 0, 0, nil
				groups[table.Group{Owner: g.Owner, Stack: g.Stack, Resource: g.Resource, Type: g.Type}] = g
			}
		}
	}
	open := map[table.HandleID]*Group{}
	err := trace.Scan(t.Reader, func(e *table.HandleEvent) {
		if g := open[e.HandleID]; g != nil && e.Op == table.OpClose {
			delete(open, e.HandleID)
			g.closeInWindow(e)
		}
		if e.Op == table.OpClose || e.Op == table.OpRundown || !t.Window.Holds(e.Nanos) {
			return
		}
		if g := groups[table.Group{Owner: e.Owner, Stack: e.Stack, Resource: e.Resource, Type: e.Type}]; g != nil {
			open[e.HandleID] = g
			g.Opened++
			g.InWindow = append(g.InWindow, series.Change{Nanos: e.Nanos, By: 1})
		}
	})
	for _, p := range t.byKey {
		for _, g := range p.Groups {
			g.Opened = max(g.Opened, g.Outstanding+g.Finalized)
		}
	}
	return err
}

func (g *Group) closeInWindow(e *table.HandleEvent) {
	if e.ClosedBy != table.ByExit {
		g.InWindow = append(g.InWindow, series.Change{Nanos: e.Nanos, By: -1})
	}
	if e.ClosedBy == table.ByFinalizer {
		g.Finalized++
		g.Passes = append(g.Passes, series.Change{Nanos: e.Nanos, By: 1})
	}
}
