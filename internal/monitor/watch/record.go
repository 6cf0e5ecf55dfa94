package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/finding"
	"leaktrace/internal/safe/private"
	"leaktrace/trace"
)

var unfitForFolder = regexp.MustCompile(`[^\pL\pN_.-]+`)

// record makes one trace, and reports whether there is one.
func (w *watcher) record(ctx context.Context, c capture) (made bool) {
	room := w.makeRoom(w.Budget / tracesPerBudget)
	if room < w.Budget/tracesPerBudget/2 {
		w.Log.Error("not recording: traces that wait to be uploaded fill the disk budget", "name", c.Name, "reason", c.Reason)
		return false
	}
	c.Folder = fmt.Sprintf("%s-%s-%d", unfitForFolder.ReplaceAllString(c.Name, "_"), time.Now().UTC().Format("20060102-150405"), c.PID)
	c.Unsent = w.Upload != nil
	if _, err := os.Lstat(w.ledger.path(c)); err == nil || w.failed("the ledger cannot be written", w.ledger.put(c)) {
		return false
	}
	w.Log.Info("recording", "name", c.Name, "pid", c.PID, "reason", c.Reason, "trace", c.Folder)
	w.health.recordings.Add(1)
	_, emptyInARow := w.ledger.lastRecorded(c.Name)
	recording, stop := context.WithCancel(ctx)
	var checker sync.WaitGroup
	r := w.Recording
	r.PID, r.Dir, r.MaxSize = int(c.PID), w.ledger.path(c), min(room, w.Budget/tracesPerBudget)
	r.Warn = func(message string) { w.Log.Warn(message, "trace", c.Folder) }
	r.Derive = func(*trace.Reader) error { return nil }
	r.Created = func() {
		// A recording that kills the agent must not begin again at once.
		w.failed("the ledger cannot be written", w.ledger.noteRecorded(c.Name, 0))
		checker.Go(func() {
			w.awaitVerdict(recording, r.Dir)
			stop()
		})
	}
	_, err := agent.Record(recording, r)
	stop()
	checker.Wait()
	w.failed("the recording failed", err)
	made = w.ledger.traceID(c) != ""
	if emptyInARow++; !w.conclude(ctx, c) {
		emptyInARow = 0
	}
	if made {
		w.failed("the ledger cannot be written", w.ledger.noteRecorded(c.Name, emptyInARow))
	}
	return made
}

func (w *watcher) failed(what string, err error) bool {
	if err != nil {
		w.health.failures.Add(1)
		w.Log.Error(what, "error", err)
	}
	return err != nil
}

// awaitVerdict returns once two looks in a row, a while apart, blame the same site.
func (w *watcher) awaitVerdict(ctx context.Context, dir string) {
	// A look reads the whole trace so far, so looks grow rarer, and take at most a twentieth of the time.
	const ageShare, restPerLook = 2, 20
	var blamed []string
	began := time.Now()
	for wait := pollsPerLook * w.Interval; sleep(ctx, wait); {
		looked := time.Now()
		now := w.blamedSites(ctx, dir)
		if slices.ContainsFunc(now, func(id string) bool { return slices.Contains(blamed, id) }) {
			w.Log.Info("the verdict is clear")
			return
		}
		blamed, wait = now, max(pollsPerLook*w.Interval, time.Since(began)/ageShare, restPerLook*time.Since(looked))
	}
}

func (w *watcher) blamedSites(ctx context.Context, dir string) (ids []string) {
	r, err := trace.Open(dir)
	if err != nil {
		return nil
	}
	result, err := w.Diagnose(ctx, r, analyze.Options{Detail: describe.Brief})
	if err != nil {
		return nil
	}
	w.Suppress(result.Report)
	for _, f := range result.Report.Findings {
		if f.Verdict.Severity() >= finding.Undisposed.Severity() && f.Site != "" {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

// conclude finishes a capture, after a clean stop, a crash or a full disk alike. It reports whether the trace had no finding.
func (w *watcher) conclude(ctx context.Context, c capture) (empty bool) {
	id := w.ledger.traceID(c)
	if id == "" {
		// Nothing was recorded, so the folder holds at most an empty journal.
		w.failed("an empty trace cannot be removed", errors.Join(os.RemoveAll(w.ledger.path(c)), w.ledger.forget(c)))
		return true
	}
	empty, err := w.report(context.WithoutCancel(ctx), c)
	w.failed("the report cannot be written, and will be tried again", err)
	w.failed("the ledger cannot be written", w.ledger.update(c, func(c *capture) {
		// A copy that was sent before the report lacks the findings.
		c.Unsent = c.Unsent || c.Unwritten && err == nil && w.Upload != nil
		c.TraceID, c.Reported, c.Unwritten, c.Empty = id, true, err != nil, empty
	}))
	w.makeRoom(0)
	for _, wake := range []chan struct{}{w.toUpload, w.toNotify} {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	return empty
}

// writeMissingReports tries each trace whose reports could not be written.
func (w *watcher) writeMissingReports(ctx context.Context) {
	for _, c := range w.ledger.all() {
		if c.Unwritten && w.stillOurs(c) {
			w.conclude(ctx, c)
		}
	}
}

func (w *watcher) report(ctx context.Context, c capture) (empty bool, err error) {
	dir := w.ledger.path(c)
	r, err := trace.Open(dir)
	if err != nil {
		return false, err
	}
	result, err := w.Diagnose(ctx, r, analyze.Options{Detail: describe.Listed, Path: dir})
	if err != nil {
		return false, err
	}
	err = result.Save()
	w.Suppress(result.Report)
	for extension, write := range w.Reports {
		err = cmp.Or(err, write(dir+extension, result))
	}
	for _, path := range w.files(c) {
		err = cmp.Or(err, private.HandOver(path))
	}
	listed := result.Report.Listed()
	// The findings are announced once, even if no file can be written.
	if !c.Unwritten {
		w.announce(c, result.Report.Trace, listed)
	}
	if err == nil {
		w.Log.Info("reported", "trace", c.Folder, "findings", len(listed))
	}
	return len(listed) == 0, err
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
