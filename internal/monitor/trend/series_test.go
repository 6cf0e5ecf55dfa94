package trend

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// A shape gives a scripted count at each poll.
type shape func(random *rand.Rand) func(poll int) int64

func busy(random *rand.Rand, mean float64) int64 {
	return int64(max(0, mean+random.NormFloat64()*math.Sqrt(mean)*2))
}

var healthy = map[string]shape{
	"flat": func(*rand.Rand) func(int) int64 { return func(int) int64 { return 40 } },
	"busy": func(r *rand.Rand) func(int) int64 { return func(int) int64 { return 20 + busy(r, 300) } },
	"bursts": func(r *rand.Rand) func(int) int64 {
		return func(int) int64 { return 20 + int64(r.IntN(8)/7*r.IntN(900)) }
	},
	"long-lived connections": func(r *rand.Rand) func(int) int64 {
		level := 300.0
		return func(int) int64 { level += (300-level)/5 + r.NormFloat64()*10; return int64(level) }
	},
	"sawtooth": func(r *rand.Rand) func(int) int64 {
		period := 5 + r.IntN(100)
		return func(poll int) int64 { return 50 + int64(poll%period*7) }
	},
	"start-up": func(r *rand.Rand) func(int) int64 {
		return func(poll int) int64 { return int64(min(poll, 6)*60) + busy(r, 5) }
	},
	"a pool that filled": func(r *rand.Rand) func(int) int64 {
		at := 100 + r.IntN(100)
		return func(poll int) int64 { return 30 + int64(min(max(poll-at, 0), 3)*40) }
	},
}

var leaking = map[string]shape{
	"plain": func(*rand.Rand) func(int) int64 { return func(poll int) int64 { return 30 + int64(poll*3) } },
	"slow":  func(*rand.Rand) func(int) int64 { return func(poll int) int64 { return 30 + int64(poll/25) } },
	"under load": func(r *rand.Rand) func(int) int64 {
		return func(poll int) int64 { return busy(r, 300) + int64(poll*2) }
	},
	"under a sawtooth": func(r *rand.Rand) func(int) int64 {
		period := 5 + r.IntN(20)
		return func(poll int) int64 { return int64(poll%period*20 + poll) }
	},
	"after a healthy time": func(r *rand.Rand) func(int) int64 {
		return func(poll int) int64 { return busy(r, 10) + int64(max(0, poll-400)*4) }
	},
	"after a peak at start-up": func(*rand.Rand) func(int) int64 {
		return func(poll int) int64 { return 30 + int64(poll) + int64(max(0, 5-poll)*400) }
	},
}

// share is how often a shape is called growing, over the polls from 450 to 600 of twenty runs.
func share(s shape) float64 {
	const runs, from, to = 20, 450, 600
	growing := 0
	for seed := range uint64(runs) {
		count, series := s(rand.New(rand.NewPCG(seed, 1))), new(Series)
		for poll := range to {
			if series.Add(time.Duration(poll)*time.Second, count(poll)); poll >= from && series.Judge().Trend == Growing {
				growing++
			}
		}
	}
	return float64(growing) / (runs * (to - from))
}

func TestBusyIsNotGrowing(t *testing.T) {
	for name, s := range healthy {
		if got := share(s); got > 0.02 {
			t.Errorf("%s is called growing at %.1f%% of polls", name, 100*got)
		}
	}
}

func TestLeaksAreGrowing(t *testing.T) {
	for name, s := range leaking {
		if got := share(s); got < 0.9 {
			t.Errorf("%s is called growing at only %.1f%% of polls", name, 100*got)
		}
	}
}

func TestRateAndRelease(t *testing.T) {
	var s Series
	for poll := range 1000 {
		s.Add(time.Duration(poll)*2*time.Second, int64(10*poll))
		if j := s.Judge(); poll < FewestReadings-1 && j.Trend != Young || poll >= FewestReadings && (j.Trend != Growing || j.PerSecond() != 5) {
			t.Fatalf("poll %d: %+v", poll, j)
		}
	}
	s.Add(2000*time.Second, 10)
	if j := s.Judge(); j.Trend != Steady {
		t.Errorf("after a release of everything: %+v", j)
	}
}
