// Package watch is the unattended agent: it polls named processes, and records one that starts to leak.
package watch

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/explain"
	"leaktrace/internal/finding"
	"leaktrace/internal/monitor/counters"
	"leaktrace/internal/monitor/trend"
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
	Diagnose func(context.Context, *trace.Reader, explain.Options) (*analyze.Result, error)
	Suppress func(*finding.Report)
	Reports  map[string]func(path string, result *analyze.Result) error
	// Upload, if set, sends a finished trace and returns its address.
	Upload func(context.Context, *trace.Reader) (string, error)
	Log    *slog.Logger
}

type watcher struct {
	Plan
	ledger *ledger
	// finished wakes the uploader.
	finished chan struct{}
	seen     map[counters.Instance]*sighting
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
	w := &watcher{Plan: plan, ledger: book, finished: make(chan struct{}, 1), notBefore: map[string]time.Time{}}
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
		helpers.Go(func() { w.keepUploading(ctx) })
	}
	return w.poll(ctx, &helpers)
}

// poll goes on during a recording, so that no history has a gap. There is one recording at a time.
func (w *watcher) poll(ctx context.Context, helpers *sync.WaitGroup) error {
	var reader counters.Reader
	var tracker trend.Tracker
	var recorded *trend.Process
	began, ticker, done := time.Now(), time.NewTicker(w.Interval), make(chan bool, 1)
	defer ticker.Stop()
	for {
		readings, err := reader.Read()
		if err != nil {
			return err
		}
		running := tracker.Add(time.Since(began), w.follow(readings))
		for i := 0; i < len(running) && recorded == nil; i++ {
			p, name := running[i], w.seen[running[i].Instance].name
			if reason := w.trigger(p); reason != "" && !w.coolingDown(name) {
				c := capture{Name: name, PID: p.PID, Reason: reason}
				recorded = p
				helpers.Go(func() { done <- w.record(ctx, c) })
				w.notBefore[name] = time.Now().Add(min(w.Cooldown, retryRecording))
			}
		}
		select {
		case <-ctx.Done():
			w.Log.Info("stopping")
			return nil
		case made := <-done:
			if s := w.seen[recorded.Instance]; s != nil && made {
				s.recordedAt = recorded.Counts
			}
			recorded = nil
		case <-ticker.C:
		}
	}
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
		// Only snapshots could explain memory.
		if w.NoGrowth || c == counters.Memory && w.Recording.SnapshotEvery == 0 {
			continue
		}
		if j := p.Series[c].Judge(); j.Trend == trend.Growing && j.Settled {
			return fmt.Sprintf("%s growing, by %s in %s", c, c.Format(j.Rise), j.Over.Round(time.Second))
		}
	}
	return ""
}

func (w *watcher) coolingDown(name string) bool {
	return time.Now().Before(w.notBefore[name]) || time.Since(w.ledger.lastRecorded(name)) < w.Cooldown
}
