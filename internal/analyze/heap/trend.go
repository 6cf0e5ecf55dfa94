package heap

import "leaktrace/internal/finding"

// series follows one class through the snapshots that are compared.
type series struct {
	counts []int64
	// kept[i] counts the objects of snapshot i that were in snapshot i-1 too, or is none if they could not be followed.
	kept []int64
	// work[i] is the share of the program's activity that was done by snapshot i: 0 for the first and 1 for the last.
	work []float64
}

// Reason says which evidence decided a verdict.
type Reason uint8

// The reasons.
const (
	// Accumulates: it grows, and the old objects stay.
	Accumulates Reason = iota + 1
	// Outpaced: old objects go, but new ones keep coming faster.
	Outpaced
	// Once: it grew in one interval only, which a start or a single use would also do.
	Once
	// Unfollowed: it grows, but the trace cannot say whether old objects stay.
	Unfollowed
	// Stopped: it grew, then stayed level while the program worked on.
	Stopped
	// Replaced: it grew, and then new objects took the place of old ones.
	Replaced
)

// floor gives the least count from each snapshot on, which leaves out objects that were only passing through.
func (s series) floor() []int64 {
	floor := append([]int64(nil), s.counts...)
	for i := len(floor) - 2; i >= 0; i-- {
		floor[i] = min(floor[i], floor[i+1])
	}
	return floor
}

func (s series) growth() int64 { return s.counts[len(s.counts)-1] - s.counts[0] }

// judge gives no verdict on a series that grew by less than least, or less than twice that if all at once.
func (s series) judge(least int64) (finding.Verdict, Reason) {
	floor, last := s.floor(), len(s.counts)-1
	var rises []int
	for i := 1; i <= last; i++ {
		if floor[i] > floor[i-1] {
			rises = append(rises, i)
		}
	}
	if s.growth() < least || len(rises) == 1 && s.growth() < 2*least {
		return "", 0
	}
	latest := rises[len(rises)-1]
	switch {
	case s.levelled(floor, rises):
		return finding.Plateau, Stopped
	case s.turnsOver(latest):
		return s.judgeTurnover(least)
	case floor[latest-1] == 0 || len(rises) == 1 && s.work[latest]-s.work[latest-1] < 0.5:
		return finding.Unclear, Once
	case s.kept[latest] == none && len(rises) < 3:
		return finding.Unclear, Unfollowed
	}
	return finding.Leak, Accumulates
}

// levelled is true if growth has stopped, or all but, while the program went on working.
func (s series) levelled(floor []int64, rises []int) bool {
	longestPause := 0.0
	for n := 1; n < len(rises); n++ {
		longestPause = max(longestPause, s.work[rises[n]-1]-s.work[rises[n-1]])
	}
	if since := 1 - s.work[rises[len(rises)-1]]; since > 1.0/6 && since > 1.5*longestPause {
		return true
	}
	// Steady growth puts a third of itself in the last third of the work.
	const lastThird = 2.0 / 3
	late := 0.0
	for _, i := range rises {
		if from, to := s.work[i-1], s.work[i]; from >= lastThird {
			late += float64(floor[i] - floor[i-1])
		} else if to > lastThird {
			late += float64(floor[i]-floor[i-1]) * (to - lastThird) / (to - from)
		}
	}
	return late < float64(floor[len(floor)-1]-floor[0])/9
}

// turnsOver is true if, from the interval that ends at snapshot i onwards, more old objects went than a few in flight
// explain. One may always go: a delegate list, for one, is replaced at each subscription.
func (s series) turnsOver(i int) bool {
	const newPerGone = 20
	gone, grown := int64(0), s.counts[len(s.counts)-1]-s.counts[i-1]
	for ; i < len(s.counts); i++ {
		if s.kept[i] != none {
			gone += max(0, s.counts[i-1]-s.kept[i]-1)
		}
	}
	return gone*newPerGone > grown
}

// judgeTurnover tells a cache from a backlog. A cache stops growing once it starts to drop entries.
func (s series) judgeTurnover(least int64) (finding.Verdict, Reason) {
	const idle = 0.05
	last := len(s.counts) - 1
	from, intervals := last, 0
	for ; from > 0; from-- {
		if s.work[from]-s.work[from-1] < idle {
			continue
		}
		if s.counts[from] <= s.counts[from-1] || s.kept[from] == none || s.kept[from] >= s.counts[from-1] {
			break
		}
		intervals++
	}
	grown := s.counts[last] - s.counts[from]
	switch ageing := s.kept[last] >= s.kept[min(from+1, last)]+least; {
	case grown < 2*least || 2*grown < s.counts[from]:
	case ageing && intervals >= 3:
		return finding.Leak, Outpaced
	case ageing && intervals == 2 || intervals >= 4 && from == 0 && grown >= 2*s.counts[0]:
		return finding.Unclear, Outpaced
	}
	return finding.Plateau, Replaced
}
