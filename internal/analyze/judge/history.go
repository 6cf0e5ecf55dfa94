package judge

import (
	"slices"

	"leaktrace/internal/analyze/series"
)

// History is what one site opened and closed.
type History struct {
	Spans series.Series
	// LevelsOnly is true if the spans do not say what was opened and closed.
	LevelsOnly bool
	// OpenTimes holds when each outstanding one was opened, in any order, if that is known.
	OpenTimes []int64
	// Preexisting counts the things of the same type that were open before the history began, and still are.
	Preexisting int64
	// MinCount is the smallest excess that can be a leak.
	MinCount float64
	// Finalized counts those that a finalizer closed.
	Finalized int64
	// NotYetCollected counts the outstanding ones that have had no chance to be finalized.
	NotYetCollected int64
	// Lost is the most events that may be missing, and MaybeClosed the most outstanding ones whose closes those could be.
	// ClosesLost counts the closes that are known to have gone unreported.
	Lost, MaybeClosed, ClosesLost int64
	// AtLimit is true if the process can open no more, so that even the worst leak has stopped.
	AtLimit bool
	// Lag is how long a close takes to become known.
	Lag int64

	memory *memory
}

// trend is the pattern in which an excess arrived, which is one of the rules.
type trend struct {
	pattern Rule
	Evidence
}

func (t trend) as(pattern Rule) trend {
	t.pattern = pattern
	return t
}

// Assess finds the excess: what is open beyond what the site's own lifetimes explain. Then it asks when that arrived.
func Assess(source Source, h History) Evidence {
	h.memory = memories.Get().(*memory)
	defer memories.Put(h.memory)
	h.memory.numbers = h.memory.numbers[:0]
	if source == Events {
		h.Spans = h.ownWork()
	} else if len(h.Spans) > 0 && h.risesLikeACache() {
		h.Preexisting = h.Spans[0].Open
	}
	t := h.findTrend()
	if source == Events && !t.pattern.listed() && float64(h.Spans.Peak()) >= h.MinCount && h.grewUntilOwnEnd() {
		t.pattern = Recurring
	}
	e := t.With(t.pattern, t.pattern != Released)
	e.Source, e.MinCount = source, h.MinCount
	if !e.Growing() {
		return e.With(ClosesMissing, h.mostClosesLost())
	}
	outstanding := float64(h.Spans.Last().Open)
	collected := outstanding - float64(h.NotYetCollected)
	e = e.With(LostCloses, float64(h.MaybeClosed) > min(e.afterWarmUp/2, e.Excess-h.MinCount))
	e = e.With(NotYetCollected, h.NotYetCollected > 0 && collected < max(h.MinCount, outstanding*collectedShare))
	return e.With(ReplacesOlder, h.replacesOlder())
}

// AssessFinalized weighs what a finalizer closed. That is a fact, and needs no trend.
func AssessFinalized(finalized int64, minCount float64) Evidence {
	e := Evidence{Source: Finalizer, MinCount: minCount, Excess: float64(finalized)}
	switch {
	case e.Excess >= minCount:
		return e.With(Finalized, true)
	case e.Excess >= minCount/2:
		return e.With(SomeFinalized, true)
	}
	return e.With(FewFinalized, finalized > 0)
}

// AssessTotal weighs readings of a whole process's count against the clock. The rise is 0 unless it needs attention.
func AssessTotal(readings series.Series) (rise int64, e Evidence) {
	readings = slices.Clone(readings)
	for i := 1; i < len(readings); i++ {
		readings[i].Work = float64(readings[i].End - readings[i-1].End)
	}
	e = Assess(Total, History{Spans: readings, LevelsOnly: true, MinCount: MinForSite})
	if !Decide(e).Listed() {
		return 0, e
	}
	rise = max(0, int64(e.Excess)-readings[0].Open)
	// A total holds every site's first use, so a few more at one time mean nothing.
	if !e.Growing() && rise < MinForMixed {
		return 0, e
	}
	return rise, e
}

func (h *History) mostClosesLost() bool {
	var opened float64
	for _, s := range h.Spans {
		opened += float64(s.Opened)
	}
	return float64(h.ClosesLost) > max(h.MinCount, float64(h.Lost), opened/2)
}

// Between is the history of the outstanding ones that were opened between two times, less those that may be in use.
func (h History) Between(from, to int64) History {
	lifetimes := lifetimesIn(h.Spans)
	lifetimes.lastClose = max(lifetimes.lastClose, h.Spans[max(0, workEnd(h.Spans)-1)].End)
	_, horizon := h.byAge(h.Spans, lifetimes)
	spans, work := h.Spans, h.accumulate(h.Spans, func(int) float64 { return 0 })
	h.OpenTimes = slices.Sorted(slices.Values(h.OpenTimes))
	earlier, _ := slices.BinarySearch(h.OpenTimes, from)
	h.OpenTimes, h.Preexisting = slices.DeleteFunc(h.OpenTimes[earlier:], func(t int64) bool { return t > to }), h.Preexisting+int64(earlier)
	h.Spans, h.ClosesLost = nil, 0
	var open int64
	for i, s := range spans {
		if s.End < from || work.at[i] > horizon {
			continue
		}
		by, _ := slices.BinarySearch(h.OpenTimes, s.End+1)
		kept := int64(by) - open
		// Nothing says how much of the work at either end was inside.
		if len(h.Spans) == 0 || s.End > to {
			s.Work = float64(kept)
		}
		h.Spans, open = append(h.Spans, series.Span{End: s.End, Work: s.Work, Opened: kept, Outstanding: kept, Floor: open, Peak: open + kept, Open: open + kept}), open+kept
	}
	return h
}

// replacesOlder recognises a cache that is full: its new entries pile up while the old ones go.
// The old ones are older than the history, or have lived through half of it.
func (h *History) replacesOlder() bool {
	working := h.Spans[:workEnd(h.Spans)]
	halfLife := (working.Last().End - working[0].End) / 2
	gone := h.accumulate(working, func(i int) float64 {
		if s := working[i]; s.Longest > halfLife && s.Closed <= 2*s.Opened {
			return float64(s.Replaced + s.Closed)
		}
		return float64(working[i].Replaced)
	})
	come := h.accumulate(working, func(i int) float64 { return float64(working[i].Outstanding) })
	// The first third also holds what was merely in flight at the start, and a cache may have filled only just now.
	for _, from := range []float64{1.0 / 3, 1 - restShare} {
		halves := gone.bins(from, 1, 2)
		if halves[0] >= 1 && halves[1] >= 1 && !exceeds(come.by(1)-come.by(from), halves[0]+halves[1]) {
			return true
		}
	}
	return false
}
