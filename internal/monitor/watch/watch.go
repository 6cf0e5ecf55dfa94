// Package watch is the unattended agent: it polls named processes, and records one that starts to leak.
package watch

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/monitor/counters"
	"leaktrace/internal/monitor/notify"
	"leaktrace/internal/monitor/trend"
	"leaktrace/internal/share/redact"
	"leaktrace/trace"
)

// Plan is what to watch, and what to do about it.
type Plan struct {
	Names []string
	// Dir holds the traces, their reports and the ledger.
	Dir string
	// Thresholds start a recording when a count passes them. So does steady growth, unless NoGrowth is set.
	Thresholds map[counters.Counter]int64
	NoGrowth   bool
	// Interval is the time between polls, and Cooldown the least between two recordings of one name.
	Interval, Cooldown time.Duration
	// Budget is the bytes that the traces and their reports may take.
	Budget int64
	// Recording is the model for each recording. Its Duration is the longest that one runs.
	Recording agent.Recording
	// Diagnose judges a trace, Suppress hides its known findings, and Reports write the files beside it, by extension.
	Diagnose func(context.Context, *trace.Reader, analyze.Options) (*analyze.Result, error)
	Suppress func(*finding.Report)
	Reports  map[string]func(path string, result *analyze.Result) error
	// Upload, if set, sends a finished trace and its reports, and returns its address. PlaceOf tells that beforehand.
	Upload  func(context.Context, *trace.Reader) (string, error)
	PlaceOf func(traceID string) string
	// Webhook and Metrics may be nil. Redactor, if set, applies to what they are told.
	Webhook  *notify.Webhook
	Metrics  net.Listener
	Redactor *redact.Redactor
	Log      *slog.Logger
}

type watcher struct {
	Plan
	ledger *ledger
	// toUpload and toNotify wake the helpers when a trace is finished.
	toUpload, toNotify chan struct{}
	health             health
	seen               map[counters.Instance]*sighting
	// notBefore delays the next try at a name whose recording could not start.
	notBefore map[string]time.Time
}

// sighting is what is remembered of one running process.
type sighting struct {
	name string
	// recordedAt holds each count as it was when the process was last recorded.
	recordedAt [len(counters.All)]int64
}

// Run watches until ctx ends, and then finishes any recording. It first finishes whatever an earlier run left.
func Run(ctx context.Context, plan Plan) error {
	book, err := openLedger(plan.Dir)
	if err != nil {
		return err
	}
	defer book.close()
	w := &watcher{Plan: plan, ledger: book, toUpload: make(chan struct{}, 1), toNotify: make(chan struct{}, 1), notBefore: map[string]time.Time{}}
	w.Log.Info("watching", "names", w.Names, "folder", w.Dir)
	for _, c := range book.all() {
		if !c.Reported {
			w.Log.Info("finishing an interrupted recording", "trace", c.Folder)
			w.conclude(ctx, c)
		}
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if w.Upload != nil {
		helpers.Go(func() { keepTrying(ctx, w.toUpload, w.sendAll) })
	}
	if w.Webhook != nil {
		helpers.Go(func() { keepTrying(ctx, w.toNotify, w.notifyAll) })
	}
	if w.Metrics != nil {
		helpers.Go(func() { w.serveMetrics(ctx) })
	}
	return w.poll(ctx, &helpers)
}

// pollsPerLook polls are the unit of time for whatever is done less often than polling: a minute, by default.
const pollsPerLook = 12

// turn is the recording under way.
type turn struct {
	process *trend.Process
	name    string
	stop    context.CancelFunc
	// peaks holds its highest counts, and grew is when one of them last rose.
	peaks [len(counters.All)]int64
	grew  time.Time
}

// poll goes on during a recording, so that no history has a gap. There is one recording at a time.
func (w *watcher) poll(ctx context.Context, helpers *sync.WaitGroup) error {
	var reader counters.Reader
	var tracker trend.Tracker
	var current *turn
	began, ticker, done := time.Now(), time.NewTicker(w.Interval), make(chan bool, 1)
	defer ticker.Stop()
	for nextRetry := began; ; {
		readings, err := reader.Read()
		if err != nil {
			return err
		}
		running := tracker.Add(time.Since(began), w.follow(readings))
		w.notePoll(running, current != nil)
		if current == nil && time.Now().After(nextRetry) {
			// A try reads the whole trace, so tries take at most a twentieth of the time.
			tried := time.Now()
			w.writeMissingReports(ctx)
			nextRetry = time.Now().Add(max(pollsPerLook*w.Interval, 20*time.Since(tried)))
		}
		p, reason := w.next(running, current)
		switch {
		case current != nil:
			if idle := w.isIdle(current); idle && p != nil {
				w.Log.Info("ending a recording in which nothing grows, since another process waits", "pid", current.process.PID)
				current.stop()
				current.grew = time.Now()
			}
		case p != nil:
			recording, stop := context.WithCancel(ctx)
			current = &turn{process: p, name: w.seen[p.Instance].name, stop: stop, peaks: p.Counts, grew: time.Now()}
			c := capture{Name: current.name, PID: p.PID, Reason: reason}
			helpers.Go(func() {
				defer stop()
				done <- w.record(recording, c)
			})
		}
		select {
		case <-ctx.Done():
			w.Log.Info("stopping")
			return nil
		case made := <-done:
			if s := w.seen[current.process.Instance]; s != nil && made {
				s.recordedAt = current.process.Counts
			}
			if !made {
				w.notBefore[current.name] = time.Now().Add(min(w.Cooldown, retryRecording))
			}
			current = nil
		case <-ticker.C:
		}
	}
}

// next picks a process to record now, or to follow the current one. That one's name will not rest long if it shows nothing.
func (w *watcher) next(running []*trend.Process, current *turn) (p *trend.Process, reason string) {
	for _, p := range running {
		name := w.seen[p.Instance].name
		if current != nil && current.process.Instance == p.Instance {
			continue
		}
		if reason := w.trigger(p); reason != "" && (!w.coolingDown(name) || current != nil && current.name == name) {
			return p, reason
		}
	}
	return nil, ""
}

// isIdle is true once no count that a recording could explain has risen for two looks.
func (w *watcher) isIdle(t *turn) bool {
	for _, c := range counters.All {
		if n := t.process.Counts[c]; n > t.peaks[c] && w.explains(c) {
			t.peaks[c], t.grew = n, time.Now()
		}
	}
	return time.Since(t.grew) > 2*pollsPerLook*w.Interval
}

// explains is false for memory unless there are snapshots.
func (w *watcher) explains(c counters.Counter) bool {
	return c != counters.Memory || w.Recording.SnapshotEvery > 0
}

// retryRecording is the wait after a recording that could not start, as for want of rights or room.
const retryRecording = 5 * time.Minute

// follow picks the watched processes by name, and so finds each again after a restart.
func (w *watcher) follow(readings []counters.Process) (watched []counters.Process) {
	seen := map[counters.Instance]*sighting{}
	for _, p := range readings {
		i := slices.IndexFunc(w.Names, p.Is)
		if i < 0 {
			continue
		}
		if seen[p.Instance] = w.seen[p.Instance]; seen[p.Instance] == nil {
			seen[p.Instance] = &sighting{name: w.Names[i]}
			w.Log.Info("found", "name", w.Names[i], "pid", p.PID)
			w.warnOfUnreadable(p)
		}
		watched = append(watched, p)
	}
	if w.seen == nil && len(seen) == 0 {
		w.Log.Warn("no such process is running yet", "names", w.Names)
	}
	w.seen = seen
	return watched
}

// trigger gives the reason to record a process now, if there is one. A count that has not risen since its last recording is none.
func (w *watcher) trigger(p *trend.Process) string {
	recordedAt := &w.seen[p.Instance].recordedAt
	for _, c := range counters.All {
		n, threshold := p.Counts[c], w.Thresholds[c]
		if n == counters.Unknown {
			continue
		}
		if recordedAt[c] = min(recordedAt[c], n); n == recordedAt[c] {
			continue
		}
		if threshold > 0 && n >= threshold && n > recordedAt[c]+recordedAt[c]/10 {
			return fmt.Sprintf("%s at %s, past the threshold of %s", c, c.Format(n), c.Format(threshold))
		}
		if w.NoGrowth || !w.explains(c) {
			continue
		}
		if j := p.Series[c].Judge(); j.Trend == trend.Growing && j.Settled {
			return fmt.Sprintf("%s growing, by %s in %s", c, c.Format(j.Rise), j.Over.Round(time.Second))
		}
	}
	return ""
}

func (w *watcher) warnOfUnreadable(p counters.Process) {
	for c := range w.Thresholds {
		if p.Counts[c] != counters.Unknown {
			continue
		}
		cause := "this user may not read that count"
		if c == counters.GDI || c == counters.User {
			cause = "only Windows has that count, for a process with windows in watch's own logon session, which a service does not share"
		}
		w.Log.Warn("a threshold cannot be checked: "+cause, "counter", c, "pid", p.PID)
	}
}

// coolingDown gives a name only a short rest after a recording that showed nothing, which doubles each time that happens again.
func (w *watcher) coolingDown(name string) bool {
	const mostDoublings = 16
	last, emptyInARow := w.ledger.lastRecorded(name)
	rest := w.Cooldown
	if emptyInARow > 0 {
		rest = min(rest, pollsPerLook*w.Interval<<min(emptyInARow-1, mostDoublings))
	}
	return time.Now().Before(w.notBefore[name]) || time.Since(last) < rest
}
