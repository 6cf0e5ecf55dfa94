package judge

import (
	"slices"

	"leaktrace/internal/analyze/series"
)

// ownWork keeps other sites' work from deciding whether this one kept leaking. The work is a fair measure only at about the
// rate at which it ran beside the site, so it is winsorized: a rush at start-up or on the way out counts for the time that it took.
func (h *History) ownWork() series.Series {
	h.memory.own = append(h.memory.own[:0], h.Spans...)
	spans := h.memory.own
	duration := func(i int) float64 { return float64(max(1, spans[i].End-spans[max(0, i-1)].End)) }
	first, last := -1, 0
	var rates []float64
	var arrived float64
	for i := range spans {
		n := spans[i].Outstanding
		// What is released only at the end is not outstanding.
		if float64(len(h.OpenTimes)) < h.MinCount {
			n = spans[i].Opened
		}
		if n == 0 {
			continue
		}
		if first < 0 {
			first = i
		}
		last = i
		arrived += float64(n)
		rates = append(rates, spans[i].Work/duration(i))
	}
	if len(rates) < leastRises || arrived < h.MinCount {
		return spans
	}
	usual := median(rates)
	for i := range spans {
		limit := usual * rushRatio
		if i <= first || i >= last {
			limit = usual * outsideRatio
		}
		// The first span has no known start. What the site itself did before it began to leak counts in full.
		if i < first {
			spans[i].Work = min(spans[i].Work, limit*duration(max(i, 1))+float64(spans[i].Opened))
		} else {
			spans[i].Work = min(spans[i].Work, limit*duration(max(i, 1)))
		}
	}
	// The span in which the process reached its limit ran on past that moment.
	if h.AtLimit {
		return spans[:last]
	}
	return spans
}

// grewUntilOwnEnd asks whether the site would have been listed if the recording had ended with the last thing that it did.
func (h History) grewUntilOwnEnd() bool {
	first, last := slices.IndexFunc(h.Spans, func(s series.Span) bool { return s.Opened > 0 }), len(h.Spans)-1
	for last > 0 && h.Spans[last].Opened+h.Spans[last].Closed == 0 {
		last--
	}
	if first < 0 || last >= len(h.Spans)-2 || h.Spans[last].End-h.Spans[first].End < int64(moment) {
		return false
	}
	// The last span holds work from after that too.
	h.Spans = slices.Clone(h.Spans[:last+1])
	h.Spans[last].Work = 0
	pattern := h.findTrend().pattern
	return pattern.listed() && pattern != Late && pattern != TooFew
}

// risesLikeACache is true if a count rose in every span, and no more evenly than chance would have it, as a cache's misses do.
func (h *History) risesLikeACache() bool {
	perNano := float64(h.Spans.Rise()) / float64(max(1, h.Spans.Last().End-h.Spans[0].End))
	var chiSquare float64
	for i, s := range h.Spans[1:] {
		expected := perNano * float64(s.End-h.Spans[i].End)
		off := float64(s.Open-h.Spans[i].Open) - expected
		chiSquare += off * off / max(1, expected)
	}
	return len(h.Spans.Rises()) == len(h.Spans)-1 && chiSquare >= evenDispersion*float64(len(h.Spans)-1)
}

// recursByClock asks whether the outstanding ones came again and again, for longer than a moment, whatever else the process did.
func (h *History) recursByClock(horizon int64) bool {
	times := slices.DeleteFunc(slices.Sorted(slices.Values(h.OpenTimes)), func(t int64) bool { return t > horizon })
	if float64(len(times)) < h.MinCount || times[len(times)-1]-times[0] < int64(moment) {
		return false
	}
	arrivals := curve{h.memory.take(len(times)), h.memory.take(len(times)), h.memory}
	for i, t := range times {
		arrivals.at[i] = float64(t-times[0]) / float64(times[len(times)-1]-times[0])
		arrivals.total[i] = float64(i + 1)
	}
	return h.rateTest(arrivals, 0, 1).pattern.listed()
}

// HasOutliers is true of a route that closes most of what it opens promptly, and has left some open many times as long.
func HasOutliers(spans series.Series, openTimes []int64) bool {
	oldest := slices.Min(openTimes)
	age := spans.Last().End - oldest
	var closed, later, slow int64
	for i, s := range spans {
		closed += s.Closed
		if i > 0 && spans[i-1].End >= oldest {
			later += s.Closed
		}
		if s.Closed > 0 && s.Longest*outlierRatio > age {
			slow++
		}
	}
	// The last one may only have been cut off by the end, and a busy machine delays a close now and then.
	overtaken := later >= MinForSite || age > int64(moment)
	return overtaken && slow <= min(mostOutliers, closed/100) && closed >= max(MinForSite, int64(len(openTimes)))
}
