package judge_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
)

// piling is a history in which each span keeps so many, beside steady other work.
func piling(kept ...int64) judge.History {
	h := judge.History{MinCount: judge.MinForSite}
	var open int64
	for i, n := range kept {
		h.Spans = append(h.Spans, series.Span{End: int64(i+1) * 1000, Work: 100, Opened: n, Outstanding: n, Floor: open, Peak: open + n, Open: open + n})
		open += n
	}
	return h
}

func decide(h judge.History) judge.Decision {
	return judge.Decide(judge.Assess(judge.Events, h), judge.AssessFinalized(h.Finalized, h.MinCount))
}

func repeat(n int64, times int) []int64 { return slices.Repeat([]int64{n}, times) }

func with(h judge.History, change func(*judge.History)) judge.History {
	h.Spans = slices.Clone(h.Spans)
	change(&h)
	return h
}

func TestEachReason(t *testing.T) {
	steady := piling(repeat(2, 48)...)
	easing := piling(16, 11, 15, 10, 9, 11, 8, 11, 9, 9, 11, 5, 7, 16, 8, 8, 8, 9, 8, 5, 13, 10, 7, 5)
	for name, c := range map[string]struct {
		history judge.History
		want    judge.Rule
	}{
		"nothing":                {judge.History{MinCount: judge.MinForSite}, judge.Released},
		"steady":                 {steady, judge.Steady},
		"six in all":             {piling(slices.Repeat([]int64{0, 0, 0, 1, 0, 0, 0, 0}, 6)...), judge.TooFew},
		"three in all":           {piling(slices.Repeat([]int64{0, 1, 0}, 3)...), judge.OneStretch},
		"forty among many sites": {with(piling(repeat(1, 40)...), func(h *judge.History) { h.MinCount = judge.MinForMixed }), judge.TooFew},
		"start-up":               {piling(slices.Concat(repeat(5, 10), repeat(0, 38))...), judge.OneStretch},
		"for half the run":       {piling(slices.Concat(repeat(5, 24), repeat(0, 24))...), judge.Stopped},
		"a handful in a busy moment": {with(piling(slices.Concat(repeat(1, 5), repeat(0, 5))...), func(h *judge.History) {
			for i := 5; i < len(h.Spans); i++ {
				h.Spans[i].End *= 1000
			}
		}), judge.OneStretch},
		"alone but for a few last opens": {with(piling(repeat(8, 48)...), func(h *judge.History) {
			for i := range h.Spans {
				h.Spans[i].Work = 0.5
			}
			h.Spans[47].Work = 5
		}), judge.Steady},
		"alone, and then a few last opens": {with(piling(slices.Concat(repeat(8, 46), repeat(0, 2))...), func(h *judge.History) {
			for i := range h.Spans {
				h.Spans[i].Work = 0.5
			}
			h.Spans[47].Work = 9
		}), judge.Steady},
		"a handful for half the run":          {piling(slices.Concat(repeat(1, 5), repeat(0, 5))...), judge.Stopped},
		"up to a short last rest":             {piling(slices.Concat(repeat(1, 42), repeat(0, 6))...), judge.Steady},
		"once, midway":                        {piling(slices.Concat(repeat(0, 30), repeat(40, 1), repeat(0, 17))...), judge.OneStretch},
		"once, late":                          {piling(slices.Concat(repeat(0, 39), repeat(40, 1), repeat(0, 8))...), judge.Late},
		"in the last tenth":                   {piling(slices.Concat(repeat(0, 44), repeat(10, 4))...), judge.Late},
		"in the last fifth":                   {piling(slices.Concat(repeat(0, 38), repeat(10, 10))...), judge.Steady},
		"after a warm-up":                     {piling(slices.Concat(repeat(100, 4), repeat(1, 44))...), judge.Steady},
		"ever more slowly":                    {piling(slices.Concat(repeat(8, 12), repeat(5, 12), repeat(3, 12), repeat(2, 12))...), judge.Slowing},
		"a little loss":                       {with(steady, func(h *judge.History) { h.MaybeClosed = 40 }), judge.Steady},
		"much loss":                           {with(steady, func(h *judge.History) { h.MaybeClosed = 60 }), judge.LostCloses},
		"a third were collected":              {with(steady, func(h *judge.History) { h.NotYetCollected = 64 }), judge.Steady},
		"a sixth were collected":              {with(steady, func(h *judge.History) { h.NotYetCollected = 80 }), judge.NotYetCollected},
		"a leak beside finalized ones":        {with(steady, func(h *judge.History) { h.Finalized = 500 }), judge.Steady},
		"finalized":                           {judge.History{MinCount: judge.MinForSite, Finalized: 8}, judge.Finalized},
		"some finalized":                      {judge.History{MinCount: judge.MinForSite, Finalized: 4}, judge.SomeFinalized},
		"a few finalized":                     {judge.History{MinCount: judge.MinForSite, Finalized: 3}, judge.FewFinalized},
		"closes vanished":                     {with(piling(repeat(0, 4)...), func(h *judge.History) { h.ClosesLost = 20 }), judge.ClosesMissing},
		"closes were lost":                    {with(piling(repeat(0, 4)...), func(h *judge.History) { h.ClosesLost, h.Lost = 20, 20 }), judge.Released},
		"only counted":                        {with(steady, func(h *judge.History) { h.LevelsOnly = true }), judge.Steady},
		"only counted, twice":                 {with(piling(50, 50), func(h *judge.History) { h.LevelsOnly = true }), judge.Untracked},
		"easing within chance":                {easing, judge.Steady},
		"easing, after some older ones":       {with(easing, func(h *judge.History) { h.Preexisting = 100 }), judge.Slowing},
		"easing, after very many older ones":  {with(easing, func(h *judge.History) { h.Preexisting = 10_000 }), judge.Steady},
		"evenly, after some older ones":       {with(piling(slices.Concat(repeat(19, 1), repeat(7, 23))...), func(h *judge.History) { h.Preexisting = 50 }), judge.Steady},
		"evenly, after a short warm-up":       {piling(slices.Concat(repeat(28, 1), repeat(7, 23))...), judge.Steady},
		"easing, after older ones and a rush": {with(piling(50, 14, 15, 10, 9, 11, 8, 11, 9, 9, 11, 5, 7, 16, 8, 8, 8, 9, 8, 5, 13, 10, 7, 5), func(h *judge.History) { h.Preexisting = 100 }), judge.Slowing},
		"replacing older ones": {with(steady, func(h *judge.History) {
			for i := range h.Spans {
				h.Spans[i].Replaced = 2
			}
		}), judge.ReplacesOlder},
		"released at the end": {with(steady, func(h *judge.History) {
			for i := range h.Spans {
				h.Spans[i].Outstanding = 0
			}
			h.Spans = append(h.Spans, series.Span{End: 49_000, Closed: 96, Peak: 96, Longest: 48_000})
		}), judge.AtShutdown},
	} {
		if got := decide(c.history); got.Reason() != c.want {
			t.Errorf("%s: reason %s (%s), want %s", name, got.Reason(), got.Verdict(), c.want)
		}
	}
}

// A stored trace can hold any numbers.
func TestAnyHistoryGetsARulingAndIsLeftUnchanged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		scale := int64(1) << random.IntN(12)
		n := func() int64 { return max(0, random.Int64N(2*scale)-scale/2) * int64(random.IntN(2)) }
		h := judge.History{MinCount: judge.MinForSnapshots, LevelsOnly: random.IntN(3) == 0, MaybeClosed: n(), OpenTimes: []int64{n(), n(), n(), n(), n(), n(), n()}}
		for i := range random.IntN(30) {
			h.Spans = append(h.Spans, series.Span{
				End: int64(i)*scale + n(), Work: float64(n()), Opened: n(), Closed: n(), Floor: n() - 1, Peak: n(), Open: n(), Longest: n(), Outstanding: n(),
			})
		}
		spans := slices.Clone(h.Spans)
		if first := decide(h); first.Reason() != decide(h).Reason() || !slices.Equal(spans, h.Spans) {
			t.Fatalf("judging changed %+v", h)
		}
		if len(spans) > 0 {
			decide(h.Between(n(), n()))
		}
	}
}
