// Package series is the one form of a count over time, whatever is counted and however it was seen.
package series

import (
	"cmp"
	"slices"
)

// Series is a count over consecutive spans of time. Times are in nanoseconds since the trace began.
type Series []Span

// Span is one stretch of a Series. A first span with no Work stands for all that came before.
type Span struct {
	End int64
	// Floor and Peak bound the count during the span, and Open is the count at its end.
	Floor, Peak, Open int64
	Basis             Basis
	// Work is what the whole process did in the span, in any unit.
	Work float64

	// The rest are 0 if only the level is known.
	Opened, Closed int64
	// Longest is the longest lifetime among those closed in the span.
	Longest int64
	// Outstanding counts those opened in the span that were never closed.
	Outstanding int64
	// Replaced counts the closes of things of the same type that are older than the trace, or whose own site has stopped opening them.
	Replaced int64
}

// Basis is how a Span is known.
type Basis uint8

// The bases.
const (
	// Counted holds for its whole span.
	Counted Basis = iota
	// Snapshot holds for one moment, and says nothing of the time before it.
	Snapshot
	// Released is how many the finalizer closed after one collection.
	Released
	// Assumed was never measured. It only gives a sparkline its shape.
	Assumed
)

// Sample is a reading of a count.
func Sample(nanos, n int64) Span { return Span{End: nanos, Floor: n, Peak: n, Open: n} }

// Last is the last span of a series that is not empty.
func (s Series) Last() Span { return s[len(s)-1] }

// Rise is how far the count ends above where it began.
func (s Series) Rise() int64 { return s.Last().Open - s[0].Open }

// Rises lists the spans in which the count rose.
func (s Series) Rises() (rises Series) {
	for i := 1; i < len(s); i++ {
		if s[i].Open > s[i-1].Open {
			rises = append(rises, s[i])
		}
	}
	return rises
}

// Peak is the highest count.
func (s Series) Peak() (peak int64) {
	for i := range s {
		peak = max(peak, s[i].Peak)
	}
	return peak
}

// Window is the time between --from and --to. A nil Window is the whole trace.
type Window struct {
	From, To int64
	Label    string
}

// Holds is true of a time within the window.
func (w *Window) Holds(nanos int64) bool { return w == nil || nanos >= w.From && nanos <= w.To }

// Within copies the spans that end in a window.
func (s Series) Within(w *Window) Series {
	return slices.DeleteFunc(slices.Clone(s), func(span Span) bool { return !w.Holds(span.End) })
}

// Change moves a count at a moment.
type Change struct {
	Nanos int64
	By    int32
}

// Step is the stored form of a span in which something happened. A wide trace has millions, so it is small.
type Step struct {
	Interval, Floor, Peak, Open, Opened, Closed int32
	Longest                                     float32
}

// Intervals holds when each of a process's intervals ended. All its steps share them.
type Intervals []int64

// At is the interval that holds a time, or the last one.
func (in Intervals) At(nanos int64) int {
	i, _ := slices.BinarySearch(in, nanos)
	return min(i, len(in)-1)
}

// Steps lays changes over the intervals.
func (in Intervals) Steps(changes []Change) (steps []Step) {
	if in == nil {
		return nil
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(a.Nanos, b.Nanos) })
	var open int32
	for _, c := range changes {
		i := int32(in.At(c.Nanos))
		if steps == nil || steps[len(steps)-1].Interval != i {
			steps = append(steps, Step{Interval: i, Floor: open, Peak: open})
		}
		s := &steps[len(steps)-1]
		open += c.By
		s.Floor, s.Peak, s.Open = min(s.Floor, open), max(s.Peak, open), open
		s.Opened += max(0, c.By)
		s.Closed += max(0, -c.By)
	}
	return steps
}

// Sum adds several counts, and uses the room of reuse for the result.
func (in Intervals) Sum(reuse Series, counts ...[]Step) Series {
	spans := slices.Grow(reuse[:0], len(in)+1)[:len(in)]
	clear(spans)
	// The levels are first summed as changes since the interval before.
	for _, steps := range counts {
		var before int32
		for _, step := range steps {
			s := &spans[step.Interval]
			s.Floor += int64(step.Floor - before)
			s.Open += int64(step.Open - before)
			// The counts' brief peaks need not have come at one moment, so only the highest is taken.
			s.Peak = max(s.Peak, int64(step.Peak-max(before, step.Open)))
			s.Opened += int64(step.Opened)
			s.Closed += int64(step.Closed)
			s.Longest = max(s.Longest, int64(step.Longest))
			before = step.Open
		}
	}
	var before int64
	for i := range spans {
		s := &spans[i]
		s.End = in[i]
		s.Floor += before
		s.Peak += before + max(0, s.Open)
		s.Open += before
		before = s.Open
	}
	return spans
}
