package judge

import (
	"math"
	"slices"
	"sort"

	"leaktrace/internal/analyze/series"
)

// findTrend takes the worse of two kinds of evidence: outstanding ones that are too old, and a count that rises.
func (h *History) findTrend() trend {
	if len(h.Spans) == 0 {
		return trend{}
	}
	if h.LevelsOnly {
		return h.byCount(h.Spans, 0)
	}
	working, released := h.beforeShutdown()
	lifetimes := lifetimesIn(working)
	r, horizon := h.byAge(working, lifetimes)
	if lifetimes.closed == 0 && !released {
		return r
	}
	// The count is too high where closes have not yet become known.
	known := sort.Search(len(working), func(i int) bool { return working[i].End > working.Last().End-h.Lag })
	other := h.byCount(working[:max(1, known)], lifetimes.closed)
	if other.pattern.listed() {
		other.pattern = h.explainRise(working, other.pattern, horizon, released)
	}
	if other.pattern.severity() > r.pattern.severity() && (other.pattern.listed() || !released) {
		return other
	}
	return r
}

// workEnd is the number of spans up to the one in which the work all but ended.
func workEnd(spans series.Series) int {
	var all, done float64
	for i := range spans {
		all += spans[i].Work
	}
	for i := range spans {
		if done += spans[i].Work; done/all >= 1-shutdownShare {
			return i + 1
		}
	}
	return 0
}

// beforeShutdown winds the history back to before a release at the end of the work, which closes leaks and all.
func (h *History) beforeShutdown() (spans series.Series, released bool) {
	end := max(1, workEnd(h.Spans))
	var usual int64
	for _, s := range h.Spans[:end-1] {
		usual = max(usual, s.Peak-s.Open)
	}
	peak := h.Spans[end-1].Peak
	fall := float64(peak - h.Spans[len(h.Spans)-1].Open)
	if h.Finalized > 0 || fall < max(h.MinCount, min(float64(peak)/2, noiseMargin*float64(usual))) {
		return h.Spans, false
	}
	h.memory.spans = append(h.memory.spans[:0], h.Spans[:end]...)
	spans = h.memory.spans
	spans[end-1].Closed, spans[end-1].Floor, spans[end-1].Open = 0, peak, peak
	return spans, true
}

// lifetimes estimates how long the closed ones lived, from each span's longest life and the area under the count.
type lifetimes struct {
	spans     series.Series
	closed    float64
	lastClose int64
	// skew is 0 if all in a span lived as long as its longest, and large if that one was an exception.
	skew float64
}

func lifetimesIn(spans series.Series) lifetimes {
	l := lifetimes{spans: spans}
	var area, ifAllLongest, kept float64
	for i, s := range spans {
		if kept += float64(s.Outstanding); i+1 < len(spans) {
			area += (float64(s.Open) - kept) * float64(spans[i+1].End-s.End)
		}
		if s.Closed > 0 {
			l.closed, l.lastClose = l.closed+float64(s.Closed), s.End
			ifAllLongest += float64(s.Closed) * float64(s.Longest)
		}
	}
	l.skew = max(0, ifAllLongest/max(1, area)-1)
	return l
}

// fewOver is true if no more than about so many lived for at least an age before they were closed.
func (l lifetimes) fewOver(age, most float64) bool {
	if age <= 0 {
		return l.closed <= most
	}
	var n float64
	for i := len(l.spans) - 1; i >= 0 && n <= most; i-- {
		s := &l.spans[i]
		if longest := float64(s.Longest); s.Closed > 0 && longest >= age {
			n += 1 + float64(s.Closed-1)*(1-math.Pow(age/longest, 1/l.skew))
		}
	}
	return n <= most
}

// byAge judges the outstanding ones that outlived nearly all that the site closed. The horizon is the share of the work that they come from.
func (h *History) byAge(spans series.Series, l lifetimes) (_ trend, horizon float64) {
	kept := h.accumulate(spans, func(i int) float64 { return float64(spans[i].Outstanding) })
	last := len(spans) - 1
	// Age is counted up to the site's last close, since a site that waits for more work closes nothing.
	for ; last >= 0; last-- {
		age := float64(l.lastClose - h.Lag - spans[last].End)
		if l.fewOver(age/lifeMargin, min(mostOutliers, kept.total[last]/outstandingPerOutlier)) {
			break
		}
	}
	if last < 0 {
		return trend{}, 0
	}
	horizon = kept.at[last]
	r := h.classify(spans[:last+1], h.accumulate(spans[:last+1], func(i int) float64 { return float64(spans[i].Outstanding) }))
	r.Overdue, r.Until = true, r.Until*horizon
	// A leak goes on past the horizon, where it is only not yet overdue.
	ahead := (1 - horizon) / 2
	switch expected := r.afterWarmUp / horizon * ahead; {
	case r.pattern != Steady:
	case horizon < startShare:
		r.pattern = LongLifetimes
	case exceeds(expected/2, kept.by(horizon+ahead)-r.Excess+1):
		r.pattern = Stopped
	}
	return r, horizon
}

// byCount judges the floor of the count: the level below which it never fell again. Bursts do not move that.
func (h *History) byCount(spans series.Series, closed float64) trend {
	floor := h.accumulate(spans, func(int) float64 { return 0 })
	lowest := spans[len(spans)-1].Open
	for i, s := range slices.Backward(spans) {
		floor.total[i], lowest = float64(min(lowest, s.Open)), min(lowest, s.Floor)
	}
	r := h.classify(spans, floor)
	switch {
	case closed == 0 && !h.LevelsOnly || h.outrunsNoise(spans, floor):
		return r
	case floor.by(1-endShare) >= h.MinCount:
		return r.as(Turnover)
	}
	return trend{}
}

// outrunsNoise is needed since, looking back from the end, even a count that only wanders has a rising floor.
func (h *History) outrunsNoise(spans series.Series, floor curve) bool {
	const blocks = binCount / 4
	var highest, fall int64
	lows := slices.Repeat([]int64{math.MaxInt64}, blocks)
	for i, s := range spans {
		highest, fall = max(highest, s.Open), max(fall, highest-s.Floor)
		block := min(blocks-1, int(floor.at[i]*blocks))
		lows[block] = min(lows[block], s.Floor)
	}
	rise := floor.by(1) - floor.by(startShare) - float64(h.ClosesLost)
	// Under deep teeth, a rise shows as each stretch's lowest point being above the last one's.
	stepsUp := slices.IsSorted(lows) && len(slices.Compact(lows)) == blocks && lows[blocks-1] < math.MaxInt64
	return rise >= h.MinCount/2 && (rise >= noiseMargin*float64(fall) || stepsUp && h.LevelsOnly)
}

// explainRise revises the reason for a rising count in the light of what the site closes.
func (h *History) explainRise(spans series.Series, reason Rule, horizon float64, released bool) Rule {
	thirds := func(measure func(s series.Span, width float64) float64) []float64 {
		return h.accumulate(spans, func(i int) float64 { return measure(spans[i], float64(spans[i].End-spans[max(0, i-1)].End)) }).bins(0, 1, 3)
	}
	opened := thirds(func(s series.Span, _ float64) float64 { return float64(s.Opened) })
	closed := thirds(func(s series.Span, _ float64) float64 { return float64(s.Closed) })
	area := thirds(func(s series.Span, width float64) float64 { return float64(s.Open) * width })
	kept := thirds(func(s series.Span, _ float64) float64 { return float64(s.Outstanding) })
	// By Little's law, the area under a count divided by the number opened is the mean life, whatever the load.
	lengthens := area[2]*opened[1] > slowerBy*area[1]*opened[2]
	switch inUse := closed[2] > opened[2]/2; {
	case inUse && !lengthens && !h.beyondAnyLife(spans), inUse && reason == Stopped:
		return Turnover
	case reason != Steady:
		return reason
	case released:
		return AtShutdown
	case kept[0] < kept[2]*shutdownShare && closed[1] > 0 && closed[2] > 0:
		// Where closes are known late, the newest seem to pile up whatever happens.
		if h.Lag > 0 {
			return LongLifetimes
		}
		return Backlog
	case horizon < 1-startShare && closed[2] > mostOutliers:
		return LongLifetimes
	}
	return reason
}

// beyondAnyLife is true if most of what is open at the end cannot have been opened within the longest life that was seen.
func (h *History) beyondAnyLife(spans series.Series) bool {
	var longest int64
	for _, s := range spans {
		longest = max(longest, s.Longest*min(1, s.Closed))
	}
	last := spans[len(spans)-1]
	opened := h.openedByClock(spans)
	recent := opened.by(1) - opened.by(max(0, 1-lifeMargin*float64(longest)/float64(last.End-spans[0].End+1)))
	return recent < float64(last.Open)/2
}
