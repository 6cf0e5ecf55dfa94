package etw

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/windows"

	"leaktrace/event"
	"leaktrace/internal/source/windows/evntrace"
	"leaktrace/internal/source/windows/live"
	"leaktrace/internal/source/windows/reorder"
	"leaktrace/internal/source/windows/wire"
)

const (
	// pollInterval is how often the main session is flushed and its loss counters are read.
	pollInterval = 250 * time.Millisecond
	// flushInterval is how often buffers are flushed while a record is waited for.
	flushInterval = 100 * time.Millisecond
	// deliveryPatience is how long a session may be silent before its first record, and after its stop.
	deliveryPatience = 30 * time.Second
)

var (
	errSilent = errors.New("no answer")
	errEnded  = errors.New("the trace session has ended")
)

// logger is one of Windows' trace sessions and the thread that consumes it.
type logger struct {
	name    string
	session evntrace.Session
	losses  *live.Losses

	// ended is closed, and failure set, when the consumer has returned.
	ended      chan struct{}
	failure    error
	disconnect context.CancelFunc
	records    atomic.Int64
	// notices counts the records that say "something was lost", which the counters may not show.
	notices atomic.Int64

	mu      sync.Mutex
	counted evntrace.Properties
}

// startLogger starts a session and copies the records that keep accepts to feed.
func (s *Session) startLogger(config evntrace.Config, feed *reorder.Feed, keep func(*wire.Record) bool) (*logger, error) {
	session, err := evntrace.Start(config)
	if err != nil {
		feed.Close()
		return nil, explainStart(config, err)
	}
	ctx, disconnect := context.WithCancel(context.Background())
	l := &logger{name: config.Name, session: session, losses: &s.losses, ended: make(chan struct{}), disconnect: disconnect}
	go func() {
		defer close(l.ended)
		defer feed.Close()
		var r wire.Record
		l.failure = evntrace.Consume(ctx, config.Name, func(raw *evntrace.Record) {
			s.records.Add(1)
			if l.translate(raw, &r) && keep(&r) {
				feed.Add(&r)
			}
		})
	}()
	// Only the kernel is sure to send a record unasked. Any other session's are awaited once they have been asked for.
	if config.Mode&evntrace.ModeSystemLogger == 0 {
		return l, nil
	}
	// A session that is stopped before its consumer has connected takes its records with it.
	if err := l.await(ctx, deliveryPatience, func() (int64, bool) { return 0, l.records.Load() > 0 }); err != nil {
		disconnect()
		return nil, errors.Join(fmt.Errorf("connecting to the trace session: %w", err), l.stop(now))
	}
	return l, nil
}

func explainStart(config evntrace.Config, err error) error {
	switch {
	case errors.Is(err, windows.ERROR_NO_SYSTEM_RESOURCES):
		advice := "list the running sessions with `logman query -ets` and stop one with `logman stop NAME -ets`"
		if names, _ := evntrace.SystemLoggers(); len(names) > 0 && config.Mode&evntrace.ModeSystemLogger != 0 {
			advice += "; those that hold a kernel logger slot are: " + strings.Join(names, ", ")
		}
		return fmt.Errorf("no logger slot is free, or too little memory for its buffers (%w): %s", err, advice)
	case errors.Is(err, windows.ERROR_ALREADY_EXISTS):
		return fmt.Errorf("a session named %s is running (%w): stop it with `logman stop %[1]s -ets`", config.Name, err)
	}
	return fmt.Errorf("starting the trace session: %w", err)
}

// translate points r at the parts of raw, and reports whether the decoder has a use for it.
func (l *logger) translate(raw *evntrace.Record, r *wire.Record) bool {
	l.records.Add(1)
	h := &raw.EventHeader
	*r = wire.Record{
		Ticks: wire.Ticks(h.TimeStamp), Version: h.EventDescriptor.Version, PointerSize: h.PointerSize(),
		PID: h.ProcessId, TID: h.ThreadId, Payload: raw.Payload(),
	}
	r.Identify(wire.GUID(h.ProviderId), h.EventDescriptor.Id, h.EventDescriptor.Opcode)
	for _, item := range raw.Items() {
		r.AddItem(item.ExtType, item.Data())
	}
	if r.Provider == wire.Lost {
		l.notices.Add(1)
	}
	// Nothing is promised of the times of the log header and the loss notices.
	return r.Provider != wire.Other && r.Provider != wire.Lost && (r.Provider != wire.Header || r.ID != wire.OpLogHeader)
}

// await flushes the session until progress reports the end, or its count has stood still for as long as patience.
func (l *logger) await(ctx context.Context, patience time.Duration, progress func() (count int64, done bool)) error {
	var last int64
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		count, done := progress()
		if done {
			return nil
		}
		if count != last {
			last, deadline = count, time.Now().Add(patience)
		}
		_ = l.session.Flush() // the timer does the same, only later
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.ended:
			return errors.Join(errEnded, l.failure)
		case <-time.After(flushInterval):
		}
	}
	return fmt.Errorf("%w in %v", errSilent, patience)
}

// poll reports losses as they happen, until the consumer returns. It also flushes: in a flood
// the window holds only about a second, and an idle CPU's records must not wait that long.
func (l *logger) poll() {
	for {
		select {
		case <-l.ended:
			return
		case <-time.After(pollInterval):
			_ = l.session.Flush() // the timer does the same, only later
			if counters, err := l.session.Query(); err == nil {
				l.count(now(), counters)
			}
		}
	}
}

// count reports what the counters have gained. The answer to a query may be overtaken by that to a stop.
func (l *logger) count(at wire.Ticks, counters evntrace.Properties) {
	gain := func(counted *uint32, total uint32) int64 {
		gained := max(int32(total-*counted), 0)
		*counted += uint32(gained)
		return int64(gained)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.losses.Add(at, event.Loss{
		Cause:   event.Dropped,
		Events:  gain(&l.counted.EventsLost, counters.EventsLost),
		Buffers: gain(&l.counted.RealTimeBuffersLost, counters.RealTimeBuffersLost) + gain(&l.counted.LogBuffersLost, counters.LogBuffersLost),
		Detail:  "Windows dropped events because its trace buffers were full.",
	})
}

// stop ends the session, dates the losses not yet reported, and waits for the last record.
func (l *logger) stop(lostAt func() wire.Ticks) error {
	defer l.disconnect()
	counters, err := l.session.Stop()
	switch {
	case err == nil:
		l.count(lostAt(), counters)
	case errors.Is(err, windows.ERROR_WMI_INSTANCE_NOT_FOUND): // someone else stopped it
		err = nil
	default:
		err = fmt.Errorf("stopping the trace session (to do it by hand: logman stop %s -ets): %w", l.name, err)
		l.disconnect()
	}
	if silence := l.await(context.Background(), deliveryPatience, func() (int64, bool) { return l.records.Load(), false }); errors.Is(silence, errSilent) {
		return errors.Join(err, fmt.Errorf("waiting for the last events: %w", silence))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counted == (evntrace.Properties{}) {
		l.losses.Add(lostAt(), event.Loss{Cause: event.Dropped, Buffers: l.notices.Load(), Detail: "Windows dropped events without counting them."})
	}
	return err
}
