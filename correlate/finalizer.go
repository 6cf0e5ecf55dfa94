package correlate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

// finalizer follows the finalizer thread.
type finalizer struct {
	tid event.TID
	// gc is the last collection before the current pass.
	gc int32
	// withoutGC is true in a pass that no collection set off, as at shutdown on .NET Framework.
	withoutGC bool
	// logged is true once an object's finalization has been reported.
	logged bool
	// counts holds the current pass. The type's name comes after each object, so rows wait for the pass's end.
	counts map[allocationKey]int64
	last   event.Time
	// running is the type whose finalizer was called last in the current pass, and calledAfter the latest collection then.
	running     *managedType
	calledAfter int32
}

// leastStall is longer than a busy process takes over several collections.
const leastStall = event.Time(time.Second)

// stall describes the running finalizer, if it has held up the rest.
func (m *managed) stall(owner table.Owner, now event.Time, add func(Row)) {
	if f := &m.finalizer; f.running != nil && m.collector.latest > f.calledAfter && now-f.last >= leastStall {
		add(&table.FinalizerStall{At: at(f.last), Owner: owner, Type: f.running.String(), FirstGC: f.calledAfter + 1, LastGC: m.collector.latest})
	}
}

func (c *Correlator) finalizerPass(p *process, e *clr.Finalizers) {
	f := &p.managed.finalizer
	p.managed.stall(p.Owner, c.now, c.emit)
	f.rows(p.Owner, c.emit)
	clear(f.counts)
	f.tid, f.running = e.TID, nil
	if e.Phase == event.Start {
		latest := p.managed.collector.latest
		f.gc, f.withoutGC = latest, latest == f.gc
	}
	// Ending an interval on each side of a pass keeps the teeth of a sawtooth sharp.
	if l := &p.ledger; l.activity >= max(minimumActivity, l.past/(8*activityShare)) {
		c.endInterval(p)
	}
}

func (m *managed) finalize(e *clr.Finalize) {
	f := &m.finalizer
	key := allocationKey{typ: m.typeOf(e.Type)}
	// The type guards against an address whose object was not followed.
	if site := m.allocations.origin(e.Object); site != nil && site.typ == key.typ && !site.sampled {
		key.stack = site.stack
	}
	f.counts[key]++
	f.tid, f.last, f.logged = e.TID, e.Time, true
	f.running, f.calledAfter = key.typ, m.collector.latest
}

func (f *finalizer) rows(owner table.Owner, add func(Row)) {
	keys := slices.SortedFunc(maps.Keys(f.counts), func(a, b allocationKey) int {
		return cmp.Or(cmp.Compare(a.stack, b.stack), cmp.Compare(a.typ.String(), b.typ.String()))
	})
	for _, key := range keys {
		add(&table.Finalization{At: at(f.last), Owner: owner, Type: key.typ.String(), Stack: key.stack, GC: f.gc, Count: f.counts[key]})
	}
}
