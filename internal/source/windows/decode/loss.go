package decode

import (
	"fmt"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
)

// losses is what a Decoder knows of missing records.
type losses struct {
	// held are the Loss events whose places the window keeps.
	held []event.Loss
	// barrier numbers the oldest entry after the latest loss. An earlier one
	// takes no stack that does not name it, since its own may be what was lost.
	barrier uint64
	// gapUntil is the latest time at which records are known to be missing.
	gapUntil wire.Ticks

	overwriting bool
	overwritten int64

	// undecoded sums the short payloads that are not to be reported before quietUntil.
	undecoded  event.Loss
	quietUntil event.Time
}

// Loss emits loss after the records taken so far, with the time of the latest.
func (d *Decoder) Loss(loss event.Loss) {
	d.hold(&wire.Record{Provider: wire.Lost}, false)
	d.losses.held = append(d.losses.held, loss)
	d.Gap(d.now)
	d.release()
}

// MarkLoss reports that an unknown number of events, or of whole buffers, were dropped about now.
func (d *Decoder) MarkLoss(buffers bool) {
	loss := event.Loss{Cause: event.Dropped, Detail: "Windows dropped events here because its trace buffers were full."}
	switch {
	case d.options.LossCounted:
	case buffers:
		loss.Buffers = 1
	default:
		loss.Events = 1
	}
	d.Loss(loss)
}

// Gap says that records from now until a later time may be missing, so that no rundown in between counts as whole.
func (d *Decoder) Gap(until wire.Ticks) {
	d.losses.gapUntil, d.losses.barrier = max(d.losses.gapUntil, until), d.window.next
}

func (d *Decoder) emitLoss(at event.Time) {
	loss := d.losses.held[0]
	d.losses.held = d.losses.held[1:]
	loss.Time = at
	d.sink(&loss)
}

// overwritten reports whether r is an open or close from before the log is whole.
func (d *Decoder) overwritten(r *wire.Record) bool {
	if d.now >= d.options.WholeFrom {
		d.reportOverwritten()
		return false
	}
	kernel := r.Provider == wire.Object && r.ID >= wire.OpCreateHandle && r.ID <= wire.OpDuplicateHandle
	if kernel {
		d.sawHandleTracing()
	}
	if kernel || isGUIEvent(r) || r.Provider == wire.Runtime && (r.ID == idSetGCHandle || r.ID == idDestroyGCHandle) {
		d.losses.overwritten++
		d.losses.barrier = d.window.next
		return true
	}
	return false
}

func (d *Decoder) reportOverwritten() {
	d.losses.overwriting = false
	whole := time.Duration(d.options.Clock.Time(d.options.WholeFrom)).Round(time.Millisecond)
	d.Loss(event.Loss{
		Cause: event.Overwritten, Events: d.losses.overwritten,
		Detail: fmt.Sprintf("The circular log overwrote its start, so handles opened in its first %v have no call site.", whole),
	})
}

// undecoded counts a record with a short payload. A run of them is reported once a second.
func (d *Decoder) undecoded(at event.Time, e *entry) {
	loss := &d.losses.undecoded
	if loss.Events++; loss.Events == 1 {
		loss.Cause = event.Damaged
		loss.Detail = fmt.Sprintf("Event %d, version %d, of provider %v is too short at %d bytes.",
			e.id, e.version, e.provider.GUID(), e.payload.length)
	}
	if at >= d.losses.quietUntil {
		d.losses.quietUntil = at + event.Time(time.Second)
		d.reportUndecoded(at)
	}
}

func (d *Decoder) reportUndecoded(at event.Time) {
	if loss := d.losses.undecoded; loss.Events > 0 {
		loss.Time, d.losses.undecoded = at, event.Loss{}
		d.sink(&loss)
	}
}
