package correlate

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"leaktrace/correlate/internal/dump"
	"leaktrace/correlate/internal/objects"
	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

// snapshots is the state of a process's heap dumps.
type snapshots struct {
	// open is the dump that is arriving, if any.
	open *openDump
	// last is held back, since an echo adds to its pause. Its Snapshot is 0 before the first.
	last   table.Snapshot
	echoed bool
	// runtime is the runtime's major version, or 0 while it is unknown.
	runtime int
	// allocated sums what the collections since last have found new.
	allocated  int64
	largeBytes uint64
	// firstSeen tags each object with the first snapshot that had it.
	firstSeen objects.Tracker
}

type openDump struct {
	dump.Dump
	// gc is nil if the collection's start was lost.
	gc    *collection
	began int64
	// saved is set for a dump that came from a file of its own.
	saved *clr.SavedDump
}

func (s *snapshots) setRuntime(e *clr.Runtime) {
	major, _, _ := strings.Cut(e.Version, ".")
	s.runtime, _ = strconv.Atoi(major)
}

// dumpEvent takes a piece of a heap dump.
func (c *Correlator) dumpEvent(p *process, e event.Event) {
	s, gc := &p.managed.snapshots, p.managed.collector.current()
	if s.open != nil && s.open.gc != gc {
		c.closeDump(p)
	}
	if s.open == nil {
		s.open = &openDump{gc: gc, began: int64(e.Head().Time)}
		if gc != nil {
			c.applyMoves(p, gc)
			gc.row.Snapshot, s.open.began = true, gc.row.Nanos
		}
	}
	s.open.Add(e)
}

// endSnapshot is called at the end of every collection, after its moves have been applied.
func (c *Correlator) endSnapshot(p *process, gc *collection) {
	s := &p.managed.snapshots
	large := usedBytes(gc.before, table.LargeObjects)
	s.allocated += int64(usedBytes(gc.before, 0) + large - min(large, s.largeBytes))
	s.largeBytes = usedBytes(gc.after, table.LargeObjects)
	c.closeDump(p)
}

func usedBytes(ranges []clr.GenerationRange, generation uint8) (sum uint64) {
	for _, r := range ranges {
		if r.Generation == generation {
			sum += r.Used
		}
	}
	return sum
}

// closeDump stores the open dump, if there is one, whether or not it ran to its end.
func (c *Correlator) closeDump(p *process) {
	s := &p.managed.snapshots
	d := s.open
	if d == nil {
		return
	}
	s.open = nil
	row := table.Snapshot{
		At: table.At{Nanos: d.began}, Owner: p.Owner, Snapshot: s.last.Snapshot + 1,
		Objects: d.Objects, Bytes: d.Bytes, Allocated: s.allocated,
	}
	if d.gc != nil {
		row.GC, row.PauseNanos = d.gc.row.Number, d.gc.row.DurationNanos
		row.Complete = d.Whole() && row.PauseNanos > 0 && !c.lostSince(d.began)
	}
	if d.saved != nil {
		row.Complete, row.Sampled = d.Whole() && !d.saved.Cut, d.saved.Sampled
	} else if s.echoed = !p.managed.framework && s.isEcho(&row, c.overETW()); s.echoed {
		s.last.PauseNanos += row.PauseNanos
		return
	}
	in := table.InSnapshot{Process: p.Process, Snapshot: row.Snapshot}
	sites, firstSeen := c.storeObjects(p, d, in)
	row.References = c.storeReferences(d, in)
	c.storeRoots(p, d, in)
	// Nothing says where the collections between two saved dumps moved an object.
	if row.Complete && d.saved == nil {
		p.managed.allocations.objects, s.firstSeen = sites.Tracker(), firstSeen.Tracker()
	}
	c.snapshotRemainder(p, c.emit)
	s.last, s.allocated = row, 0
}

func (c *Correlator) lostSince(nanos int64) bool { return c.lossy && int64(c.lastLoss) >= nanos }

// isEcho recognises the second of the two dumps that .NET 6 to 9 write for one request: one as the
// requesting session starts and one as it stops. If the first lacks pieces, the second is worth keeping.
func (s *snapshots) isEcho(row *table.Snapshot, overETW bool) bool {
	const (
		lastEchoing = 9
		// The second may wait for a busy process to finish with the first.
		delay, delayPauses = int64(time.Second), 4
	)
	last := &s.last
	gap := row.Nanos - last.Nanos - last.PauseNanos
	if !last.Complete || s.echoed || s.runtime > lastEchoing || gap > delay+delayPauses*last.PauseNanos {
		return false
	}
	// A file may name its runtime only at its end, and over ETW no echo has been seen. Then only a near
	// copy of the first is an echo. It lacks the objects that the first had finalized.
	change := row.Objects - last.Objects
	return s.runtime != 0 && !overETW || gap < delay/4 && row.GC == last.GC+1 && change <= last.Objects/200 && -change <= last.Objects/8
}

// storeObjects returns where the dump's objects were allocated, and when they were first seen.
func (c *Correlator) storeObjects(p *process, d *openDump, in table.InSnapshot) (sites, firstSeen objects.Builder) {
	const smallestObject = 12
	a := &p.managed.allocations
	knownSites, knownFirst := a.objects.Index(), p.managed.snapshots.firstSeen.Index()
	// Lost moves would make old objects look new, or new ones old.
	followed := in.Snapshot == 1 || !c.lostSince(p.managed.snapshots.last.Nanos) && anyFollowed(d, knownFirst)
	followed = followed && d.saved == nil
	var generations []clr.GenerationRange
	if d.gc != nil {
		generations = d.gc.after
	}
	var previous table.HeapObject
	for row := range d.Rows(generations) {
		address := event.Address(row.Address)
		row.InSnapshot = in
		if tag := knownSites.Tag(address); tag != 0 {
			sites.Add(address, tag, false)
			if site := a.sites[tag-1]; site.typeID == clr.TypeID(row.TypeID) {
				row.Stack = site.stack
			}
		}
		first := in.Snapshot
		if followed {
			first = cmp.Or(int32(knownFirst.Tag(address)), first)
			row.FirstSnapshot = first
		}
		gap := row.Address - previous.Address - previous.Size
		firstSeen.Add(address, uint32(first), gap >= 0 && gap < smallestObject && row.Generation == previous.Generation)
		previous = *row
		c.emit(row)
	}
	return sites, firstSeen
}

// anyFollowed is false if no object is known from an earlier dump. The runtime's own always survive, so moves were not recorded.
func anyFollowed(d *openDump, known *objects.Index) bool {
	for n := range d.Nodes {
		if known.Tag(n.Address) != 0 {
			return true
		}
	}
	return false
}

func (c *Correlator) storeReferences(d *openDump, in table.InSnapshot) (count int64) {
	row := table.HeapReference{InSnapshot: in}
	d.EachReference(func(from, to event.Address) {
		row.From, row.To = int64(from), int64(to)
		c.emit(&row)
		count++
	})
	return count
}

func (c *Correlator) storeRoots(p *process, d *openDump, in table.InSnapshot) {
	d.EachRoot(func(row table.HeapRoot) {
		row.InSnapshot = in
		if h := p.managed.gcHandles[event.Address(row.Handle)]; h != nil {
			row.HandleID = h.id
		}
		c.emit(&row)
	})
}

// snapshotRemainder passes on the row that is held back. A dump that is still arriving has none yet.
func (c *Correlator) snapshotRemainder(p *process, add func(Row)) {
	if last := p.managed.snapshots.last; last.Snapshot != 0 {
		add(&last)
	}
}
