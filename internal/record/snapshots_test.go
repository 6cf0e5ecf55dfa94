package record

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
)

const (
	ms  = time.Millisecond
	mib = 1 << 20
)

// scriptedHeap is one .NET process, as a Capture.
type scriptedHeap struct {
	Capture
	// startUp is how long there is no heap, and request how long asking takes besides the pause.
	startUp, request time.Duration
	// It holds so many objects of objectBytes, and gains perSecond.
	objects, perSecond, objectBytes int64
	room                            int64
	// late is true if its events have not arrived.
	late bool

	began   time.Time
	taken   []int64
	pauses  []time.Duration
	skipped string
}

func (h *scriptedHeap) count() int64 {
	return h.objects + int64(time.Since(h.began).Seconds()*float64(h.perSecond))
}

func (h *scriptedHeap) Heaps() (map[event.PID]clr.HeapSize, error) {
	switch {
	case time.Since(h.began) < h.startUp:
		return map[event.PID]clr.HeapSize{}, nil
	case h.late && time.Since(h.began) < 2*time.Second:
		return map[event.PID]clr.HeapSize{1: {}}, nil
	}
	return map[event.PID]clr.HeapSize{1: {LiveBytes: h.count() * h.objectBytes, Allocated: h.count()}}, nil
}

func (h *scriptedHeap) Snapshot(context.Context, event.PID) (time.Duration, error) {
	pause := 10*ms + time.Duration(h.count())*330*time.Nanosecond
	h.taken, h.pauses = append(h.taken, time.Since(h.began).Milliseconds()), append(h.pauses, pause)
	time.Sleep(h.request + pause)
	return pause, nil
}

// run uses synctest's clock, so nothing really waits.
func (h *scriptedHeap) run(t *testing.T, lasting time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), lasting)
		defer cancel()
		h.began = time.Now()
		Unasked{
			Capture: h, Skipped: func(_ event.PID, reason string) { h.skipped = reason },
			Memory: func(event.PID, int64) (private, room int64) {
				if room = h.room; room == 0 {
					room = 8 << 30
				}
				return 20*mib + h.count()*h.objectBytes, room
			},
		}.Take(ctx)
	})
}

func TestCheapSnapshotsAreSpacedByAge(t *testing.T) {
	for name, c := range map[string]struct {
		heap   scriptedHeap
		lasts  time.Duration
		wantMs []int64
	}{
		"a quiet machine": {scriptedHeap{request: 40 * ms}, 10 * time.Second, []int64{1000, 2000, 3000, 4000, 5333, 7111, 9481}},
		"a busy machine":  {scriptedHeap{request: 1190 * ms}, 10 * time.Second, []int64{1000, 2200, 3400, 4600, 6133, 8177}},
		"after a build":   {scriptedHeap{startUp: 29500 * ms, request: 40 * ms}, 33500 * ms, []int64{30000, 31000, 32000, 33000}},
		"large objects":   {scriptedHeap{perSecond: 300, objectBytes: 100 << 10}, 10 * time.Second, []int64{1000, 2000, 3000, 4000, 5333, 7111, 9481}},
	} {
		if c.heap.run(t, c.lasts); !slices.Equal(c.heap.taken, c.wantMs) || c.heap.skipped != "" {
			t.Errorf("%s: snapshots at %v ms, skipped %q", name, c.heap.taken, c.heap.skipped)
		}
	}
}

func TestPausesStayWithinTheBudget(t *testing.T) {
	for _, objects := range []int64{0, 1e5, 1e6, 2e6, 4e6, 2e7} {
		for _, perSecond := range []int64{0, 1e4, 1e6} {
			h := scriptedHeap{objects: objects, perSecond: perSecond, objectBytes: 56}
			h.run(t, 5*time.Minute)
			var spent time.Duration
			for i, pause := range h.pauses {
				if spent += pause; pause > time.Second || spent > time.Duration(h.taken[i])*ms/20 {
					t.Errorf("%d objects and %d a second: at %d ms a pause of %v, and %v in all", objects, perSecond, h.taken[i], pause, spent)
				}
			}
			if objects <= 2e6 && perSecond == 0 && len(h.taken) < 5 {
				t.Errorf("%d objects got only %d snapshots", objects, len(h.taken))
			}
		}
	}
}

func TestASkippedSnapshotIsExplained(t *testing.T) {
	for want, h := range map[string]scriptedHeap{
		"would pause the program for about 8s":    {objects: 2e7, objectBytes: 56},
		"would pause the program for about 2.4s":  {objects: 6e6, objectBytes: 56, late: true},
		"over 5% of its run":                      {objects: 2e6, objectBytes: 56},
		"of the 20 MiB that the program has left": {objects: 1e5, objectBytes: 56, room: 20 * mib},
	} {
		if h.run(t, 10*time.Second); len(h.taken) > 0 || !strings.Contains(h.skipped, want) {
			t.Errorf("want %q, got snapshots at %v ms and %q", want, h.taken, h.skipped)
		}
	}
}
