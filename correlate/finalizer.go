package correlate

import (
	"cmp"
	"maps"
	"slices"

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
}

func (c *Correlator) finalizerPass(p *process, e *clr.Finalizers) {
	f := &p.managed.finalizer
	f.rows(p.Owner, c.emit)
	clear(f.counts)
	f.tid = e.TID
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
}

func (f *finalizer) rows(owner table.Owner, add func(Row)) {
	keys := slices.SortedFunc(maps.Keys(f.counts), func(a, b allocationKey) int {
		return cmp.Or(cmp.Compare(a.stack, b.stack), cmp.Compare(a.typ.String(), b.typ.String()))
	})
	for _, key := range keys {
		add(&table.Finalization{At: at(f.last), Owner: owner, Type: key.typ.String(), Stack: key.stack, GC: f.gc, Count: f.counts[key]})
	}
}
