package watch

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"leaktrace/internal/finding"
	"leaktrace/internal/monitor/notify"
)

const (
	// mostAlerts bounds the findings of one recording that are posted and measured.
	mostAlerts = 10
	// uploadPatience is how long an alert waits for its trace to arrive where it says.
	uploadPatience = 20 * time.Second
)

// announce logs a recording's findings, and notes them for the webhook and the metrics.
// An unclear one is posted only if it is the worst, since it is then all that explains the growth.
func (w *watcher) announce(c capture, t finding.Trace, listed []finding.Finding) {
	place, host := notify.Place{TraceID: t.ID, Folder: c.Folder}, t.Host
	if w.Redactor != nil {
		host = w.Redactor.Host(host)
	} else if absolute, err := filepath.Abs(w.ledger.path(c)); err == nil {
		place.Folder = absolute
	}
	if w.PlaceOf != nil {
		place.URL = w.PlaceOf(t.ID)
	}
	var alerts []notify.Alert
	untold := 0
	for i, f := range listed {
		w.logFinding(c, &f)
		if i >= mostAlerts {
			continue
		}
		if w.Redactor != nil {
			f = w.Redactor.Finding(f)
		}
		alerts = append(alerts, notify.NewAlert(f, host, t.Labels, place))
		if w.Webhook != nil && (f.Verdict != finding.Unclear || i == 0) {
			untold++
		}
	}
	w.failed("the ledger cannot be written", w.ledger.update(c, func(c *capture) { c.Alerts, c.Untold = alerts, untold }))
}

func (w *watcher) logFinding(c capture, f *finding.Finding) {
	facts := []any{"type", f.Type, "site", f.Site, "outstanding", f.Outstanding, "trace", c.Folder, "id", f.ID}
	if len(f.Stack) > 0 && f.Stack[0].File != "" {
		facts = append(facts, "file", f.Stack[0].File, "line", f.Stack[0].Line)
	}
	if f.PerHour > 0 {
		facts = append(facts, "per_hour", f.PerHour)
	}
	if f.SecondsToLimit != nil {
		facts = append(facts, "seconds_to_limit", int64(*f.SecondsToLimit))
	}
	w.Log.Warn(string(f.Verdict), facts...)
}

// notifyAll posts each recording's worst finding last, so that it stands at the bottom of a chat.
func (w *watcher) notifyAll(ctx context.Context) (done bool) {
	for _, c := range w.ledger.all() {
		for untold := min(c.Untold, len(c.Alerts)); untold > 0; untold-- {
			alert := c.Alerts[untold-1]
			w.awaitUpload(ctx, c, alert.Time.Add(uploadPatience))
			switch err := w.Webhook.Post(ctx, alert); {
			case err == nil:
				w.Log.Info("notified", "id", alert.ID, "trace", c.Folder)
			case ctx.Err() != nil:
				return false
			case errors.Is(err, notify.ErrRefused):
				w.failed("the notification is given up", err)
			default:
				w.health.failures.Add(1)
				w.Log.Warn("the notification failed, and will be tried again", "trace", c.Folder, "error", err)
				return false
			}
			w.failed("the ledger cannot be written", w.ledger.update(c, func(c *capture) { c.Untold = untold - 1 }))
		}
	}
	return true
}

func (w *watcher) awaitUpload(ctx context.Context, c capture, until time.Time) {
	waits := func(other capture) bool { return c.same(other) && other.Unsent }
	for w.Upload != nil && time.Now().Before(until) && slices.ContainsFunc(w.ledger.all(), waits) {
		if !sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
}
