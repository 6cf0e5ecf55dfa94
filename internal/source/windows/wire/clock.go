package wire

import (
	"math"
	"math/bits"
	"time"

	"leaktrace/event"
)

// Ticks is a raw timestamp. Stack records name their event by it.
type Ticks int64

// Clock converts raw timestamps to event time.
type Clock struct {
	// Origin is the raw time of Info.Start.
	Origin Ticks
	// Frequency is in ticks a second, and must be positive.
	Frequency int64
}

// usualFrequency is that of the performance counter on current Windows, and of a FILETIME.
const usualFrequency = 10_000_000

// farFuture caps a conversion, leaving room to add to the result.
const farFuture = math.MaxInt64 / 4

// Time returns the event time of t, or 0 if t precedes the origin.
func (c Clock) Time(t Ticks) event.Time {
	if t <= c.Origin {
		return 0
	}
	const step = uint64(time.Second / usualFrequency)
	elapsed := uint64(t - c.Origin)
	if c.Frequency == usualFrequency && elapsed < farFuture/step {
		return event.Time(elapsed * step)
	}
	return event.Time(scale(elapsed, uint64(time.Second), uint64(c.Frequency)))
}

// Span returns the number of ticks in d, which must not be negative.
func (c Clock) Span(d time.Duration) Ticks {
	return Ticks(scale(uint64(d), uint64(c.Frequency), uint64(time.Second)))
}

func scale(n, times, over uint64) uint64 {
	high, low := bits.Mul64(n, times)
	if high >= over {
		return farFuture
	}
	quotient, _ := bits.Div64(high, low, over)
	return min(quotient, farFuture)
}
