package watch

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"leaktrace/trace"
)

// keepTrying does some work whenever it is woken, and goes back to work that failed for as long as it takes.
func keepTrying(ctx context.Context, wake <-chan struct{}, work func(context.Context) (done bool)) {
	waits := &backoff.ExponentialBackOff{InitialInterval: 5 * time.Second, RandomizationFactor: 0.25, Multiplier: 2, MaxInterval: 15 * time.Minute}
	for {
		var again <-chan time.Time
		if work(ctx) {
			waits.Reset()
		} else {
			again = time.After(waits.NextBackOff())
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-again:
		}
	}
}

func (w *watcher) sendAll(ctx context.Context) (sent bool) {
	sent = true
	for _, c := range w.ledger.all() {
		if !c.Reported || !c.Unsent || !w.stillOurs(c) {
			continue
		}
		if err := w.send(ctx, c); ctx.Err() != nil {
			return false
		} else if err != nil {
			sent = false
			w.health.failures.Add(1)
			w.Log.Warn("the upload failed, and will be tried again", "trace", c.Folder, "error", err)
		}
	}
	return sent
}

func (w *watcher) send(ctx context.Context, c capture) error {
	r, err := trace.Open(w.ledger.path(c))
	if err != nil {
		return err
	}
	address, err := w.Upload(ctx, r)
	if err != nil {
		return err
	}
	// If its tables were written meanwhile, it goes again.
	if err = w.ledger.update(c, func(now *capture) { now.Unsent = now.Unwritten != c.Unwritten }); err == nil {
		w.Log.Info("uploaded", "trace", c.Folder, "to", address)
	}
	return err
}
