package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/analyze"
	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// store leads any number of streams into one trace. It is a capture.Host.
type store struct {
	options Options
	// tally, if set, sees every row.
	tally *tally
	// fromFiles is true if no source ever waits for its next event.
	fromFiles bool
	// symbolRoom is the bytes that a target's own files may still take.
	symbolRoom atomic.Int64

	// mu guards all below, and the correlators.
	mu       sync.Mutex
	writer   *trace.Writer
	manifest trace.Manifest
	ids      correlate.IDs
	streams  []*stream
	// endedRecords counts the records of the streams that have ended.
	endedRecords int64
	cut          bool
	// missed holds the reasons for what the trace lacks. They become rows at the end, since there may be no trace yet.
	missed []table.Loss
	// unexamined holds, by pid, why a heap has had no snapshot lately.
	unexamined map[int32]string
}

type stream struct {
	from       event.Source
	correlator *correlate.Correlator
}

func newStore(options Options, m trace.Manifest) *store {
	if m.Settings == nil {
		m.Settings = map[string]string{}
	}
	if m.Settings["keep"] = "all"; options.KeepSurvivors {
		m.Settings["keep"] = "survivors"
	}
	m.Labels = options.Labels
	return &store{options: options, manifest: m, unexamined: map[int32]string{}}
}

// Consume correlates and stores one stream. The first stream's start is the trace's.
func (s *store) Consume(ctx context.Context, from event.Source, scope correlate.Scope) error {
	info := from.Info()
	st, err := s.begin(from, info, scope)
	if err != nil {
		return err
	}
	offset := event.Time(info.Start.Sub(s.manifest.Start))
	// Locking for each event would take a twentieth of an import.
	eventsPerLock, held := 1, 0
	if s.fromFiles {
		eventsPerLock = 4096
	}
	err = from.Read(ctx, func(e event.Event) {
		h := e.Head()
		at := h.Time
		// Time 0 on a loss means that the moment is unknown.
		if at != 0 {
			h.Time += offset
		} else if _, loss := e.(*event.Loss); !loss {
			h.Time = offset
		}
		if held++; held == 1 {
			s.mu.Lock()
		}
		s.manifest.DurationNanos = max(s.manifest.DurationNanos, int64(h.Time))
		st.correlator.Consume(e)
		if h.Time = at; held == eventsPerLock {
			held = 0
			s.mu.Unlock()
		}
	})
	if info = from.Info(); held == 0 {
		s.mu.Lock()
	}
	defer s.mu.Unlock()
	if info.HandleTracing {
		st.correlator.Consume(&source.Capability{Everywhere: []string{resource.Handle.Name}})
	}
	st.correlator.Finish()
	s.describe(info)
	s.endedRecords += info.Records
	if info.Latest > 0 {
		s.manifest.DurationNanos = max(s.manifest.DurationNanos, int64(offset+info.Latest))
	}
	s.streams = slices.DeleteFunc(s.streams, func(other *stream) bool { return other == st })
	s.cut = s.cut || err != nil
	return err
}

func (s *store) begin(from event.Source, info event.Info, scope correlate.Scope) (_ *stream, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writer == nil {
		s.manifest.Start = info.Start.UTC()
		s.describe(info)
		if s.writer, err = trace.Create(s.options.Dir, s.manifest); err != nil {
			return nil, err
		}
		if s.options.Created != nil {
			s.options.Created()
		}
	}
	options := correlate.Options{Scope: scope, Kernel: info.Kernel, KeepSurvivors: s.options.KeepSurvivors, IDs: &s.ids}
	st := &stream{from, correlate.New(s.add, options)}
	s.streams = append(s.streams, st)
	return st, nil
}

func (s *store) describe(info event.Info) {
	m := &s.manifest
	if m.Source == "" || info.Kernel {
		m.Source = info.Format
	}
	m.Host, m.OS, m.HandleTracing = cmp.Or(m.Host, info.Host), cmp.Or(info.OS, m.OS), m.HandleTracing || info.HandleTracing
}

// add is called with mu held.
func (s *store) add(row trace.Row) {
	switch row := row.(type) {
	case *table.HandleEvent:
		s.writer.Append(row)
		return
	case *table.Loss:
		cause := event.LossCause(row.Cause)
		s.cut = s.cut || cause == event.Damaged || cause == event.Truncated
		if cause != event.Overwritten {
			s.manifest.LostEvents += row.Events
			s.manifest.LostBuffers += row.Buffers
		}
	case *table.Process:
		row.CommandLine = withoutSecrets(row.CommandLine)
	case *table.Capability:
		if reason := s.unexamined[row.PID]; reason != "" && row.Resource == resource.Handle.Name {
			objects := *row
			objects.Resource, objects.Method, objects.Types, objects.Reason = resource.Object.Name, table.NotSeen, "", reason
			s.writer.Append(&objects)
			delete(s.unexamined, row.PID)
		}
	}
	s.writer.Append(row)
	s.tally.see(row)
}

// addAt stores a row of the agent's own, at a time on the wall clock.
func (s *store) addAt(when time.Time, at *table.At, row trace.Row) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writer == nil {
		return errors.New("the recording has no target yet")
	}
	at.Nanos = max(0, int64(when.Sub(s.manifest.Start)))
	s.manifest.DurationNanos = max(s.manifest.DurationNanos, at.Nanos)
	s.add(row)
	return nil
}

// Warn tells the user, and keeps the message for the trace's reports.
func (s *store) Warn(message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(s.manifest.Warnings, message) {
		return
	}
	s.manifest.Warnings = append(s.manifest.Warnings, message)
	s.tell(message)
}

func (s *store) tell(message string) {
	if s.options.Warn != nil {
		s.options.Warn(message)
	}
}

// Miss marks the trace as incomplete, and keeps the reason.
func (s *store) Miss(reason string) {
	const most = 100 // a script may run a privileged program all day
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut = true
	if len(s.missed) < most {
		s.missed = append(s.missed, table.Loss{At: table.At{Nanos: s.manifest.DurationNanos}, Cause: table.Unrecorded, Detail: reason})
	}
}

func (s *store) skipped(pid event.PID, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unexamined[int32(pid)] = reason
}

// KeepSymbols stores a file of symbols with the trace, once, if there is room.
func (s *store) KeepSymbols(name string, content *io.SectionReader) {
	err := fmt.Errorf("they take %s, and there is no room for that in the trace", humanize.Bytes(uint64(content.Size())))
	if left := s.symbolRoom.Add(-content.Size()); left >= 0 {
		err = storeSymbols(s.options.Dir, name, content)
	}
	if err != nil {
		s.symbolRoom.Add(content.Size())
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		s.Warn(fmt.Sprintf("The symbols of %s could not be kept: %v.", filepath.Base(name), err))
	}
}

// refresh brings the manifest up to date with the running streams. It is called with mu held.
func (s *store) refresh() (fraction float64) {
	s.manifest.Records = s.endedRecords
	for _, st := range s.streams {
		info := st.from.Info()
		s.describe(info)
		s.manifest.Records += info.Records
		fraction = info.Progress
	}
	return fraction
}

func (s *store) status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	fraction := s.refresh()
	status := Status{Records: s.manifest.Records, Lost: s.manifest.LostEvents, Fraction: fraction, Handles: -1}
	s.tally.describe(&status)
	return status
}

// checkpoint makes the trace so far survive a crash. It returns the error that stopped the writer, if one has.
func (s *store) checkpoint() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writer == nil {
		return nil
	}
	s.refresh()
	s.writer.Checkpoint(s.manifest, func(add func(trace.Row)) {
		for _, st := range s.streams {
			st.correlator.Provisional(func(row trace.Row) {
				add(row)
				s.tally.see(row)
			})
		}
	})
	s.tally.findBusiestSite()
	return s.writer.Err()
}

// keepSafe checkpoints until ctx ends or writing fails. It waits longer if checkpoints are costly,
// as with a million open handles, but never so long that a crash would lose ten seconds.
func (s *store) keepSafe(ctx context.Context, period time.Duration, after func()) error {
	const longest = 5 * time.Second
	for wait := period; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
		began := time.Now()
		if err := s.checkpoint(); err != nil {
			return err
		}
		after()
		wait = min(max(period, 10*time.Since(began)), longest)
	}
}

// finish closes the trace, if one was begun, and writes its derived tables.
func (s *store) finish(ctx context.Context) error {
	if s.writer == nil {
		return nil
	}
	for _, loss := range s.missed {
		s.writer.Append(&loss)
	}
	s.refresh()
	s.manifest.Complete = !s.cut
	if err := s.writer.Close(s.manifest); err != nil {
		return err
	}
	r, err := trace.Open(s.options.Dir)
	if err != nil {
		return err
	}
	if s.options.Derive != nil {
		return s.options.Derive(r)
	}
	return analyze.Derive(context.WithoutCancel(ctx), r)
}

// every calls do once a period until ctx ends.
func every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			do()
		}
	}
}
