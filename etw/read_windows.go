package etw

import (
	"context"
	"fmt"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source/windows/bundle"
	"leaktrace/internal/source/windows/decode"
	"leaktrace/internal/source/windows/wire"
)

const (
	// reorderSpan is how long a record waits for older ones: three periods of the flush timer.
	reorderSpan = 3 * time.Second
	// readInterval is the pause when nothing is due.
	readInterval = 50 * time.Millisecond
	// lastChance is how long Read works on after a Stop that had a deadline.
	lastChance = time.Second
)

// reader is the state of a Read.
type reader struct {
	*Session
	decoder *decode.Decoder
	decode  func(*wire.Record)
}

// Read sends the events to sink in time order, and returns once the session has ended. Call it once.
func (s *Session) Read(ctx context.Context, sink event.Sink) error {
	r := reader{Session: s}
	r.decoder = decode.New(sink, decode.Options{Clock: s.clock, Identify: newModuleFiles(s).identify})
	if r.decode = r.decoder.Decode; bundle.From(ctx) != nil {
		r.decode = bundle.From(ctx).Tap(s.clock, s.info, s.types, r.decoder.Decode)
	}
	for index, name := range s.types {
		r.decoder.SetTypeName(index, name)
	}
	defer r.decoder.Flush()
	defer s.window.Close()
	go s.main.poll()
	ticker := time.NewTicker(readInterval)
	defer ticker.Stop()
	noPause := make(chan time.Time)
	close(noPause)
	for ended := s.main.ended; ; {
		pause := ticker.C
		if r.step(r.window.Reached(now()) - s.clock.Span(reorderSpan)) {
			pause = noPause
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.stopped:
			return r.finish(ctx, "")
		case <-ended:
			if s.stopping.Err() == nil {
				return r.finish(ctx, "Something other than leaktrace stopped its trace session.")
			}
			ended = nil // a heap dump may still be draining
		case <-pause:
		}
	}
}

// step decodes some of the records and losses up to a time, and reports whether more are due.
func (r *reader) step(until wire.Ticks) (more bool) {
	r.losses.Add(now(), event.Loss{Cause: event.Dropped, Events: r.window.Dropped(), Detail: "Events came faster than leaktrace could store them."})
	// A list of open handles that may have holes must not pass for a whole one.
	r.decoder.Gap(r.losses.Latest())
	next := r.losses.Next(until)
	more = r.window.Release(next, r.decode)
	if late := r.window.Late(); late > 0 {
		r.decoder.Loss(event.Loss{Cause: event.Late, Events: late, Detail: "Events arrived too late to be put in order."})
	}
	if more {
		next = r.window.Newest()
	}
	r.decoder.Advance(next)
	loss, due := r.losses.Take(next)
	if due {
		r.decoder.Loss(loss)
	}
	return more || due
}

// finish decodes what is left. If the stream is cut short, why is a sentence that says so.
func (r *reader) finish(ctx context.Context, why string) error {
	var deadline time.Time
	select {
	case <-r.main.ended:
		if r.main.failure != nil {
			why = fmt.Sprintf("Windows stopped delivering events: %v.", r.main.failure)
		}
	default:
		why = "The recording had to end before Windows had delivered its last events."
	}
	if r.hurried.Load() {
		deadline = time.Now().Add(lastChance)
	}
	for r.step(now()) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !deadline.IsZero() && time.Now().After(deadline) {
			why = "The recording had to end before its last events were stored."
			break
		}
	}
	if why != "" {
		r.decoder.Loss(event.Loss{Cause: event.Truncated, Detail: why})
	}
	return nil
}
