package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// window is the span between --from and --to. A nil window is the whole trace.
type window struct {
	from, to int64
	label    string
}

func (w *window) holds(nanos int64) bool { return w == nil || nanos >= w.from && nanos <= w.to }

func (f *Facts) parseWindow() (*window, error) {
	o := f.options
	if o.From == "" && o.To == "" {
		return nil, nil
	}
	w := &window{to: math.MaxInt64, label: fmt.Sprintf("between %s and %s", cmp.Or(o.From, "the start"), cmp.Or(o.To, "the end"))}
	var err error
	if o.From != "" {
		w.from, err = f.moment(o.From, -1)
	}
	if o.To != "" && err == nil {
		w.to, err = f.moment(o.To, w.from)
	}
	switch {
	case err != nil:
		return nil, err
	case w.from >= w.to:
		return nil, fmt.Errorf("--from %s is not before --to %s", cmp.Or(o.From, "0s"), o.To)
	case w.from > f.manifest.DurationNanos:
		return nil, fmt.Errorf("--from %s is past the end of the trace, which lasts %s", o.From, span(f.manifest.DurationNanos))
	}
	return w, nil
}

// moment takes the first mark of that name after a time, so that one name can stand at both ends.
func (f *Facts) moment(text string, after int64) (int64, error) {
	var names []string
	at := int64(-1)
	for _, m := range f.marks {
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

// narrowToWindow replaces each group's count with that of its survivors from the window.
func (f *Facts) narrowToWindow() error {
	type source struct {
		process       table.ProcessKey
		stack         table.StackID
		resource, typ string
	}
	opens := map[source]int64{}
	err := trace.Scan(f.reader, func(e *table.HandleEvent) {
		if e.Op != table.OpClose && e.Op != table.OpRundown && f.window.holds(e.Nanos) {
			opens[source{e.Process, e.Stack, e.Resource, e.Type}]++
		}
	})
	// Intervals straddle the window's ends, so events give the exact count where all were kept.
	exact := f.manifest.Settings["keep"] != "survivors"
	for _, p := range f.processes {
		for _, g := range p.groups {
			g.opened, g.disproved = 0, 0
			for _, s := range g.steps {
				if f.window.holds(p.intervals[s.interval]) {
					g.opened += int64(s.opened)
				}
			}
			if key := (source{g.Process, g.Stack, g.Resource, g.Type}); exact && g.Attribution != table.FromBefore &&
				(g.Resource == resource.Handle.Name || g.Resource == resource.GCHandle.Name) {
				g.opened, opens[key] = opens[key], 0
			}
			g.opened = max(g.opened, g.outstanding+g.finalized)
			g.closed = g.opened - g.outstanding
			changes := make([]change, len(g.born))
			for i, born := range g.born {
				changes[i] = change{born, 1}
			}
			g.steps = p.stepsOf(changes)
		}
	}
	return err
}

// change moves a count at a moment.
type change struct {
	nanos int64
	by    int32
}

// intervalAt is the interval that holds a time, or the last one.
func (p *process) intervalAt(nanos int64) int {
	i, _ := slices.BinarySearch(p.intervals, nanos)
	return min(i, len(p.intervals)-1)
}

// stepsOf lays changes over the process's intervals.
func (p *process) stepsOf(changes []change) []step {
	if len(p.intervals) == 0 {
		return nil
	}
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(a.nanos, b.nanos) })
	var steps []step
	var open int32
	for _, c := range changes {
		interval := int32(p.intervalAt(c.nanos))
		if len(steps) == 0 || steps[len(steps)-1].interval != interval {
			steps = append(steps, step{interval: interval, floor: open, peak: open})
		}
		open += c.by
		s := &steps[len(steps)-1]
		s.floor, s.peak, s.open = min(s.floor, open), max(s.peak, open), open
		if c.by > 0 {
			s.opened++
		} else {
			s.closed++
		}
	}
	return steps
}
