package reorder

import "leaktrace/internal/source/windows/wire"

// Feed is one session's way into a Window.
type Feed struct {
	window  *Window
	patient bool
	// newest is the latest time in any record so far, and heardAt is when the reader last found that some had come.
	newest, heardAt wire.Ticks
	heard           bool
}

// Open adds a feed for a session that starts now. When the window is full, a patient
// feed waits, which leaves the records in the session's own buffers; any other drops them.
func (w *Window) Open(now wire.Ticks, patient bool) *Feed {
	f := &Feed{window: w, patient: patient, newest: now, heardAt: now}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.feeds[f] = struct{}{}
	return f
}

// Close says that the feed has delivered all that it will.
func (f *Feed) Close() {
	f.window.mu.Lock()
	defer f.window.mu.Unlock()
	delete(f.window.feeds, f)
}

// Add copies a record into the window.
func (f *Feed) Add(r *wire.Record) {
	w := f.window
	w.mu.Lock()
	defer w.mu.Unlock()
	// The last eighth is left to the feeds that cannot wait.
	for f.patient && !w.closed && w.used.Load() >= w.limit-w.limit/8 && !w.fits(r) {
		w.room.Wait()
	}
	f.newest, f.heard = max(f.newest, r.Ticks), true
	switch {
	case w.closed:
	case w.fits(r):
		w.append(r)
	case w.used.Load() < w.limit:
		w.startChunk()
		w.append(r)
	default:
		w.dropped++
	}
}

func (w *Window) fits(r *wire.Record) bool {
	return w.filling != nil && w.filled+packedSize(r) <= chunkSize
}

// Reached estimates the time up to which every open feed has been delivering. It follows
// the records while they flow, so a backlog holds it back, and the clock while they do not.
func (w *Window) Reached(now wire.Ticks) wire.Ticks {
	w.mu.Lock()
	defer w.mu.Unlock()
	reached := now
	for f := range w.feeds {
		if f.heard {
			f.heard, f.heardAt = false, now
		}
		reached = min(reached, f.newest+now-f.heardAt)
	}
	return reached
}
