package live

import (
	"slices"
	"sync"

	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
)

// Losses holds what is known to be lost until the stream, which runs seconds behind, reaches the moment.
type Losses struct {
	// Span is the time within which losses of one kind are summed.
	Span wire.Ticks

	mu      sync.Mutex
	pending []timedLoss
	latest  wire.Ticks
}

type timedLoss struct {
	at   wire.Ticks
	loss event.Loss
}

// Add notes records that went missing at or shortly before a time. A loss of nothing is ignored.
func (l *Losses) Add(at wire.Ticks, loss event.Loss) {
	if loss.Events == 0 && loss.Buffers == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = max(l.latest, at)
	i := len(l.pending)
	for i > 0 && l.pending[i-1].at > at {
		i--
	}
	for j := i - 1; j >= 0 && at-l.pending[j].at < l.Span; j-- {
		if earlier := &l.pending[j].loss; earlier.Detail == loss.Detail {
			earlier.Events, earlier.Buffers = earlier.Events+loss.Events, earlier.Buffers+loss.Buffers
			return
		}
	}
	l.pending = slices.Insert(l.pending, i, timedLoss{at, loss})
}

// Latest is the time of the newest loss, taken or not.
func (l *Losses) Latest() wire.Ticks {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest
}

// Next returns the time of the oldest loss, or until if that is sooner.
func (l *Losses) Next(until wire.Ticks) wire.Ticks {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == 0 {
		return until
	}
	return min(until, l.pending[0].at)
}

// Take removes the oldest loss, if it is due by the given time.
func (l *Losses) Take(until wire.Ticks) (loss event.Loss, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == 0 || l.pending[0].at > until {
		return loss, false
	}
	loss, l.pending = l.pending[0].loss, l.pending[1:]
	return loss, true
}
