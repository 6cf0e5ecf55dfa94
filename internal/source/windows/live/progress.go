// Package live holds the parts of a live session that need no Windows call.
package live

import (
	"encoding/binary"
	"slices"
	"sync"

	"leaktrace/internal/source/windows/wire"
)

// The watchers here see records as they arrive, seconds before they are in order and decoded.

// Rundown watches .NET processes list their code.
type Rundown struct {
	mu      sync.Mutex
	waiting []uint32
	records int64
}

// Expect starts a wait for the end rundown of these processes.
func (w *Rundown) Expect(pids []uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = slices.Clone(pids)
}

// Observe takes note of a record of the rundown provider.
func (w *Rundown) Observe(r *wire.Record) {
	const idEndRundownComplete = 146
	w.mu.Lock()
	defer w.mu.Unlock()
	w.records++
	if r.ID == idEndRundownComplete {
		w.waiting = slices.DeleteFunc(w.waiting, func(pid uint32) bool { return pid == r.PID })
	}
}

// Progress counts the records so far and lists the processes that have not finished.
func (w *Rundown) Progress() (records int64, waiting []uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.records, slices.Clone(w.waiting)
}

// Dump watches one process's heap dump, which lies inside the full, blocking collection that was forced for it.
// That collection's start and end reach the main session too, and either session's copy will do.
type Dump struct {
	mu           sync.Mutex
	pid          uint32
	from         wire.Ticks
	forced, ends map[uint32]wire.Ticks
	records      int64
	// walked is the time of a record that only the walk of the heap writes, or 0.
	walked wire.Ticks
}

// Expect starts a wait for a dump that is asked for at the given time. Earlier collections are the program's own.
func (d *Dump) Expect(pid uint32, from wire.Ticks) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pid, d.from, d.records, d.walked = pid, from, 0, 0
	d.forced, d.ends = map[uint32]wire.Ticks{}, map[uint32]wire.Ticks{}
}

// Forget ends the wait.
func (d *Dump) Forget() { d.Expect(0, 0) }

// ObserveDump takes note of a record of the dump's own session, and reports whether it is part of the dump.
func (d *Dump) ObserveDump(r *wire.Record) bool {
	const idTypes, idEdges, idCOM, idStatics = 15, 19, 36, 38
	d.ObserveCollection(r)
	if r.Provider != wire.Runtime || r.ID < idTypes || r.ID > idEdges && r.ID < idCOM || r.ID > idStatics {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.records++
	if r.ID != idTypes {
		d.walked = r.Ticks
	}
	return true
}

// ObserveCollection takes note of a record that starts or ends a collection, and ignores any other.
func (d *Dump) ObserveCollection(r *wire.Record) {
	const (
		idStart, idEnd              = 1, 2
		oldest, induced, background = 2, 1, 1
	)
	if r.Provider != wire.Runtime || r.ID != idStart && r.ID != idEnd {
		return
	}
	word := func(i int) uint32 { return binary.LittleEndian.Uint32(r.Payload[4*i:]) }
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.pid == 0 || r.PID != d.pid || r.Ticks < d.from:
	case r.ID == idStart && len(r.Payload) >= 16 && word(1) == oldest && word(2) == induced && word(3) != background:
		d.forced[word(0)] = r.Ticks
	case r.ID == idEnd && len(r.Payload) >= 4:
		d.ends[word(0)] = r.Ticks
	}
}

// DumpProgress is how far a dump has come.
type DumpProgress struct {
	Records int64
	// Begun is true once the runtime has taken up the request.
	Begun bool
	// Start and End are those of the dump's collection. They are 0 until it is over.
	Start, End wire.Ticks
}

// Progress describes the dump that is awaited.
func (d *Dump) Progress() DumpProgress {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := DumpProgress{Records: d.records, Begun: d.walked != 0}
	for number, start := range d.forced {
		end, ended := d.ends[number]
		if !ended {
			p.Begun = true
		}
		// Any other is the program's own call of GC.Collect.
		if ended && start <= d.walked && d.walked <= end {
			p.Start, p.End = start, end
		}
	}
	return p
}
