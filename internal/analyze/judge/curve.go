package judge

import (
	"math"
	"slices"
	"sort"
	"sync"

	"leaktrace/internal/analyze/series"
)

// curve is a running total along an axis that ends at 1. Point i is the end of span i.
type curve struct {
	at, total []float64
	memory    *memory
}

// memory is reused from one ruling to the next. Collecting the curves of 100,000 sites would take as long as judging them.
type memory struct {
	numbers    []float64
	spans, own series.Series
}

var memories = sync.Pool{New: func() any { return new(memory) }}

// take returns n numbers of any value.
func (m *memory) take(n int) []float64 {
	if m == nil {
		return make([]float64, n)
	}
	used := len(m.numbers)
	m.numbers = slices.Grow(m.numbers, n)[:used+n]
	return m.numbers[used:]
}

// accumulate sums a measure of each span along the process's work, so that idle time is no evidence.
func (h *History) accumulate(spans series.Series, measure func(i int) float64) curve {
	c := curve{h.memory.take(len(spans)), h.memory.take(len(spans)), h.memory}
	var work, total float64
	for i := range spans {
		work, total = work+spans[i].Work, total+measure(i)
		c.at[i], c.total[i] = work, total
	}
	work = max(work, math.SmallestNonzeroFloat64)
	for i := range c.at {
		c.at[i] /= work
	}
	return c
}

// byClock is the same total along time, from the end of the first span to the end of the last.
func (c curve) byClock(spans series.Series) curve {
	at := c.memory.take(len(c.at))
	for i := range at {
		at[i] = float64(spans[i].End-spans[0].End+1) / float64(spans[len(at)-1].End-spans[0].End+1)
	}
	return curve{at, c.total, c.memory}
}

// openedByClock is how many the site had opened by each moment.
func (h *History) openedByClock(spans series.Series) curve {
	return h.accumulate(spans, func(i int) float64 { return float64(spans[i].Opened) }).byClock(spans)
}

func before(values []float64, i int) float64 {
	if i == 0 {
		return 0
	}
	return values[i-1]
}

// by is the total at a place. Each span's part is spread evenly over it.
func (c curve) by(place float64) float64 {
	i := sort.Search(len(c.at), func(i int) bool { return c.at[i] > place })
	if i == len(c.at) {
		return before(c.total, i)
	}
	from, start := before(c.total, i), before(c.at, i)
	return from + (c.total[i]-from)*(place-start)/(c.at[i]-start)
}

func (c curve) bins(from, to float64, n int) []float64 {
	bins, width := make([]float64, n), (to-from)/float64(n)
	for i := range bins {
		bins[i] = c.by(from+width*float64(i+1)) - c.by(from+width*float64(i))
	}
	return bins
}

// extent gives where the total first and last rose, the longest pause between, and the number of spans in which it rose.
func (c curve) extent() (first, last, pause float64, rises int) {
	for i, at := range c.at {
		if c.total[i] <= before(c.total, i) || at == 0 {
			continue
		}
		if rises++; rises == 1 {
			first, last = before(c.at, i), before(c.at, i)
		}
		last, pause = at, max(pause, before(c.at, i)-last)
	}
	return first, last, pause, rises
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// exceeds is true if one count of events is greater than another, beyond chance.
func exceeds(a, b float64) bool { return a-b > min(a/2, zScore*math.Sqrt(a+b)) }
