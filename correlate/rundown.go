package correlate

import (
	"time"

	"leaktrace/event"
	"leaktrace/internal/table"
)

// rundownFreshTime is how long a rundown vouches that a handle is still open.
const rundownFreshTime = event.Time(time.Minute)

// rundown is the latest listing of all open handles. It is no atomic snapshot: opens and closes go on during it.
type rundown struct {
	number       int32
	began, last  event.Time
	running, ran bool
}

func (r *rundown) finish() { r.running, r.ran = false, r.running || r.ran }

func (r *rundown) confirms(h *handle, now event.Time) bool {
	return h.listed != 0 && h.listed == r.number && now-r.last < rundownFreshTime
}

func (c *Correlator) listKernelHandle(e *event.Handle, owner *process, value uint32) {
	r := &c.rundown
	if !r.running {
		*r = rundown{number: r.number + 1, began: e.Time, running: true}
	}
	r.last, owner.listed = e.Time, r.number
	h := c.held(owner, value, e.Object)
	if h == nil {
		if !owner.target {
			return
		}
		h = c.olderHandle(e, owner, value)
		owner.handles.add(value, h)
		c.open(owner, h, table.OpRundown, act{time: e.Time, pid: owner.PID})
	}
	h.listed, h.name = r.number, c.names.text(e.Name)
}

// disprove closes the handles that pairing left open but that a whole list of the process's
// handles lacks. A list is the exit sweep or a rundown; it is not whole if events were lost during it.
func (c *Correlator) disprove(p *process) {
	r := &c.rundown
	// With no loss at all, a sweep that lacks handles was itself cut off by the end of the trace.
	sweptWhole := p.swept && c.lossy && c.lastLoss < p.end && c.now-p.end > graceAfterExit
	listedWhole := r.ran && p.listed == r.number && !p.ended && (!c.lossy || c.lastLoss < r.began)
	if !sweptWhole && !listedWhole {
		return
	}
	for _, h := range inOpenOrder(p.handles.all, p.handles.count) {
		if sweptWhole || h.listed != r.number && h.opened.time < r.began {
			c.dropKernelHandle(p, h)
		}
	}
}
