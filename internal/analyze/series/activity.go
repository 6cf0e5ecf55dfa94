package series

import (
	"maps"
	"slices"
)

const (
	// leastBytesPerOpen is the least allocation that counts for as much work as opening something.
	leastBytesPerOpen = 4 << 10
	// OwnShare is the work that one more outstanding open at the judged site counts for.
	OwnShare = 0.06
)

// Activity is a process's work in each interval, and last what followed the final interval.
// It counts opens and allocations. Closes would only count the same work again, and add the shutdown.
type Activity struct {
	Opens []float64
	// Quiet is what was allocated while nothing was opened, priced in opens.
	Quiet []float64
}

// NewActivity takes the opens by interval, and the bytes allocated by the time at which they were summed.
// The sums are too coarse to share out among intervals that did open something, so those only set the price.
func NewActivity(in Intervals, opens []float64, allocated map[int64]float64) Activity {
	a := Activity{Opens: opens, Quiet: make([]float64, len(opens))}
	ends := slices.Sorted(maps.Keys(allocated))
	alongside, from := 0.0, 0
	for _, end := range ends {
		to, _ := slices.BinarySearch(in, end+1)
		if Sum(opens[from:to]) > 0 || opens[to] > 0 && in.isBrief(to, ends) {
			alongside += allocated[end]
		} else {
			a.Quiet[to] += allocated[end]
		}
		from = to
	}
	price := max(leastBytesPerOpen, alongside/max(1, Sum(opens)))
	for i := range a.Quiet {
		a.Quiet[i] /= price
	}
	return a
}

// isBrief is true of an interval that is shorter than the usual time between two sums, and so holds no lull that they could show.
func (in Intervals) isBrief(i int, ends []int64) bool {
	return i > 0 && (in[i]-in[i-1])*int64(len(ends)-1) < ends[len(ends)-1]-ends[0]
}

// Weigh sets the work of each span as one site sees it. What the site piles up is bound to keep pace with itself, so it counts for little.
func (a Activity) Weigh(spans Series, piled func(*Span) int64) {
	var weighed float64
	for i := range spans {
		own := float64(piled(&spans[i]))
		spans[i].Work = max(0, a.Opens[i]-own) + OwnShare*own
		weighed += spans[i].Work
	}
	// Quiet work is marked down with the opens. Otherwise one short lull would outweigh the whole run.
	markdown := min(1, weighed/max(1, Sum(a.Opens)))
	for i := range spans {
		spans[i].Work += a.Quiet[i] * markdown
	}
}

// Sum adds numbers.
func Sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
