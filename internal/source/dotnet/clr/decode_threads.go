package clr

import "leaktrace/event"

func (d *Decoder) thread(stage ThreadStage) {
	const gc, finalizer, pool = 1, 2, 4
	t := &Thread{Header: d.record.Header, Stage: stage, ID: d.u64()}
	d.skip(8) // application domain
	flags := d.u32()
	t.GC, t.Finalizer, t.Pool = flags&gc != 0, flags&finalizer != 0, flags&pool != 0
	d.skip(4) // managed thread id
	t.OSThread = event.TID(d.u32())
	d.emit(t)
}

func (d *Decoder) worker(stage ThreadStage) {
	d.emit(&Thread{Header: d.record.Header, Stage: stage, OSThread: d.record.TID, Pool: true})
}

func (d *Decoder) threadTransfer(received bool) {
	const timerKind = 1
	t := &d.timer
	*t = Timer{Header: d.record.Header, Fired: received, ID: d.u64(), DueMillis: -1, PeriodMillis: -1}
	if d.u32() != timerKind {
		return
	}
	d.text() // info
	// .NET Framework ends the payload after the next field, multiDequeues.
	if !received && len(d.rest) >= 3*4 {
		d.skip(4)
		t.DueMillis, t.PeriodMillis = int32(d.u32()), int32(d.u32())
	}
	d.emit(t)
}
