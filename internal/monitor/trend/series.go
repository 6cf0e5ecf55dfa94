// Package trend keeps the history of polled counts, and has the judge say which of them grow.
package trend

import (
	"slices"
	"time"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
)

// A series is kept at several scales, so that a leak of an hour shows after a healthy week, and one of a week shows at all.
const (
	spansPerScale = 48
	// coarser is how many spans of one scale make a span of the next.
	coarser = 4
	// FewestReadings is the least that is judged.
	FewestReadings = 12
)

// Trend is what a count has done lately.
type Trend uint8

// The trends, calmest first. A count cannot show a leak, only growth.
const (
	// Young has too few readings to be judged.
	Young Trend = iota
	Steady
	Unclear
	Growing
)

func (t Trend) String() string { return [...]string{"young", "steady", "unclear", "growing"}[t] }

// Judgement is a trend, and the stretch of history that shows it.
type Judgement struct {
	Trend Trend
	// Rise is how far the count's floor rose Over that stretch. It is 0 unless the trend is Unclear or Growing.
	Rise int64
	Over time.Duration
	// Settled is true if the stretch is a scale's whole length, and so more than a process's first readings.
	Settled bool
	scale   int
}

// PerSecond is the rate of the rise.
func (j Judgement) PerSecond() float64 { return float64(j.Rise) / max(j.Over.Seconds(), 1e-9) }

// Series is one count's history. Its memory grows with the logarithm of its length.
type Series struct {
	// Unit is how much of the count weighs as one handle. 0 means 1.
	Unit   int64
	scales []*scale
}

type scale struct {
	spans series.Series
	added int
	// ruling is out of date while stale is set.
	ruling Judgement
	stale  bool
}

// Add appends a reading, taken at a time since any fixed moment.
func (s *Series) Add(at time.Duration, n int64) {
	next := series.Sample(int64(at), n)
	for i := 0; ; i++ {
		if i == len(s.scales) {
			s.scales = append(s.scales, new(scale))
		}
		sc := s.scales[i]
		if len(sc.spans) == spansPerScale {
			sc.spans = slices.Delete(sc.spans, 0, 1)
		}
		sc.spans, sc.stale = append(sc.spans, next), true
		if sc.added++; sc.added%coarser != 0 {
			return
		}
		for _, part := range sc.spans[len(sc.spans)-coarser:] {
			next.Floor, next.Peak = min(next.Floor, part.Floor), max(next.Peak, part.Peak)
		}
	}
}

// Last is the latest reading.
func (s *Series) Last() int64 {
	spans := s.scales[0].spans
	return spans[len(spans)-1].Open
}

// Readings returns the stretch that a judgement is about.
func (s *Series) Readings(j Judgement) (readings []int64) {
	for _, sp := range s.scales[j.scale].spans {
		readings = append(readings, sp.Open)
	}
	return readings
}

// Judge gives the worst trend at any scale, and the finest scale that shows it.
func (s *Series) Judge() (worst Judgement) {
	for i, sc := range s.scales {
		if len(sc.spans) < FewestReadings {
			break
		}
		if sc.stale {
			sc.ruling, sc.stale = sc.judge(max(s.Unit, 1)), false
		}
		j := sc.ruling
		// A coarse scale hears of a release late.
		if j.Trend > Steady && (s.cameDownFrom(i) || s.Last() < sc.spans[len(sc.spans)-1].Floor-j.Rise/2) {
			j = Judgement{Trend: Steady}
		}
		if j.scale = i; j.Trend > worst.Trend {
			worst = j
		}
	}
	return worst
}

// cameDownFrom is true if, before a scale's stretch began, the count had stood as high as now. Its rise is then another tooth of a saw,
// until a coarser scale says otherwise.
func (s *Series) cameDownFrom(index int) bool {
	began, now := s.scales[index].spans[0].End, s.Last()
	return slices.ContainsFunc(s.scales[index+1:], func(sc *scale) bool {
		return slices.ContainsFunc(sc.spans, func(sp series.Span) bool { return sp.End < began && sp.Peak >= now })
	})
}

func (sc *scale) judge(unit int64) Judgement {
	first, last := sc.spans[0], sc.spans[len(sc.spans)-1]
	lowest := last.Open
	for _, sp := range sc.spans {
		lowest = min(lowest, sp.Floor)
	}
	// Nearly every count is flat, and the judge is the dear part of a poll.
	if last.Open-lowest < unit {
		return Judgement{Trend: Steady}
	}
	spans := slices.Clone(sc.spans)
	for i := range spans {
		spans[i].Floor /= unit
		spans[i].Peak /= unit
		spans[i].Open /= unit
	}
	rise, evidence := judge.AssessTotal(spans)
	if rise == 0 {
		return Judgement{Trend: Steady}
	}
	// The rate counts from when the count last stood at its old level.
	began := first.End
	for _, sp := range sc.spans[:len(sc.spans)-1] {
		if sp.Open <= first.Open {
			began = sp.End
		}
	}
	j := Judgement{Trend: Unclear, Rise: rise * unit, Over: time.Duration(last.End - began), Settled: len(sc.spans) == spansPerScale}
	if evidence.Growing() {
		j.Trend = Growing
	}
	return j
}
