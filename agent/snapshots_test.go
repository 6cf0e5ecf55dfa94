package agent

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"leaktrace/internal/record"
)

// slowHeap is a target whose snapshots take a long time to ask for.
type slowHeap struct {
	record.Capture
	began time.Time
	// startUp is how long there is no heap, request how long asking takes, and pause how long the target stands still.
	startUp, request, pause time.Duration
	taken                   []time.Duration
}

func (h *slowHeap) Snapshot(context.Context) (time.Duration, error) {
	if time.Since(h.began) < h.startUp {
		return 0, record.ErrNoHeap
	}
	h.taken = append(h.taken, time.Since(h.began))
	time.Sleep(h.request)
	return h.pause, nil
}

// The clock is synctest's, so nothing really waits.
func TestUnaskedSnapshotsAreSpacedByTheirPause(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		heap   slowHeap
		lasts  time.Duration
		wantMs []int64
	}{
		"a quiet machine": {slowHeap{request: 50 * ms, pause: 10 * ms}, 10 * time.Second, []int64{1000, 2000, 3000, 4000, 5333, 7111, 9481}},
		"a busy machine":  {slowHeap{request: 1200 * ms, pause: 30 * ms}, 10 * time.Second, []int64{1000, 2440, 3880, 5320, 7093, 9457}},
		"a large heap":    {slowHeap{request: 2100 * ms, pause: 2000 * ms}, 40 * time.Second, []int64{1000, 19100, 37200}},
		"after a build":   {slowHeap{startUp: 29500 * ms, request: 50 * ms, pause: 10 * ms}, 34 * time.Second, []int64{30000, 31000, 32000, 33000}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.lasts)
			defer cancel()
			c.heap.began = time.Now()
			takeUnaskedSnapshots(ctx, &c.heap, nil)
			var got []int64
			for _, at := range c.heap.taken {
				got = append(got, at.Milliseconds())
			}
			if !slices.Equal(got, c.wantMs) {
				t.Errorf("%s: snapshots at %v ms", name, got)
			}
		})
	}
}
