package correlate

import (
	"cmp"
	"slices"
	"strconv"

	"leaktrace/correlate/internal/objects"
	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

// collector follows a process's garbage collections.
type collector struct {
	// running holds a blocking collection, or a background one and the foreground one inside it.
	running []*collection
	// ended waits for the heap statistics that follow it.
	ended *collection
	// latest is the number of the last collection to start.
	latest int32
}

type collection struct {
	row table.GC
	// before and after place the generations on either side of the collection's work.
	before, after []clr.GenerationRange
	moves         []clr.Move
	// worked is true once survivors or a dump have come, and applied once the moves are in the tracker.
	worked, applied bool
}

var gcReasons = map[uint32]string{
	0: "allocation", 1: "induced", 2: "low memory", 4: "large allocation",
	5: "out of space", 6: "out of space", 7: "induced", 9: "induced", 10: "induced",
}

func (g *collector) current() *collection {
	if len(g.running) == 0 {
		return nil
	}
	return g.running[len(g.running)-1]
}

func (c *Correlator) collection(p *process, e *event.GC) {
	g := &p.managed.collector
	c.flushCollection(g)
	if e.Phase == event.Start {
		// Only a background collection can have another inside it; any other still running lost its end.
		for gc := g.current(); gc != nil && (!gc.row.Background || e.Background); gc = g.current() {
			c.endCollection(p, gc)
			c.flushCollection(g)
		}
		g.latest = int32(e.Number)
		g.running = append(g.running, &collection{row: table.GC{
			At: at(e.Time), Owner: p.Owner, Number: g.latest, Generation: int32(e.Generation),
			Reason: cmp.Or(gcReasons[e.Reason], strconv.Itoa(int(e.Reason))), Background: e.Background,
		}})
		return
	}
	if i := slices.IndexFunc(g.running, func(gc *collection) bool { return gc.row.Number == int32(e.Number) }); i >= 0 {
		gc := g.running[i]
		gc.row.DurationNanos = int64(e.Time) - gc.row.Nanos
		c.endCollection(p, gc)
	}
}

func (c *Correlator) endCollection(p *process, gc *collection) {
	g := &p.managed.collector
	c.applyMoves(p, gc)
	c.endSnapshot(p, gc)
	g.running = slices.DeleteFunc(g.running, func(other *collection) bool { return other == gc })
	g.ended = gc
}

func (c *Correlator) heapStats(p *process, e *clr.HeapStats) {
	g := &p.managed.collector
	if g.ended == nil {
		return
	}
	for _, size := range e.Sizes {
		g.ended.row.HeapBytes += int64(size)
	}
	g.ended.row.GCHandles = int64(e.GCHandles)
	c.flushCollection(g)
}

func (c *Correlator) flushCollection(g *collector) {
	if g.ended != nil {
		c.emit(&g.ended.row)
		g.ended = nil
	}
}

func (g *collector) rows(add func(Row)) {
	if g.ended != nil {
		add(&g.ended.row)
	}
	for _, gc := range g.running {
		add(&gc.row)
	}
}

func (g *collector) addRange(e *clr.GenerationRange) {
	switch gc := g.current(); {
	case gc == nil:
	case gc.worked:
		gc.after = append(gc.after, *e)
	default:
		gc.before = append(gc.before, *e)
	}
}

func (g *collector) addSurvivors(e *clr.Survivors) {
	if gc := g.current(); gc != nil {
		gc.worked = true
		gc.moves = append(gc.moves, e.Moves...)
	}
}

// applyMoves brings the tracked addresses up to date, once per collection. A dump lists the new addresses.
func (c *Correlator) applyMoves(p *process, gc *collection) {
	if gc.applied {
		return
	}
	gc.worked, gc.applied = true, true
	m := p.managed
	moves := objects.SortMoves(gc.moves)
	condemned := gc.condemned()
	m.allocations.objects.Collect(moves, condemned)
	m.snapshots.firstSeen.Collect(moves, condemned)
	if m.framework {
		m.timers.follow(moves)
	}
	gc.moves = nil
}

// condemned lists the addresses at which an object that did not survive is dead.
func (gc *collection) condemned() []objects.Range {
	const oldest = 2
	if !gc.row.Background && (len(gc.before) == 0 || gc.row.Generation >= oldest) {
		return []objects.Range{{End: ^event.Address(0)}}
	}
	var ranges []objects.Range
	for _, r := range gc.before {
		generation := int32(r.Generation)
		// A background collection says nothing of what was allocated while it ran.
		if gc.row.Background && generation >= oldest || !gc.row.Background && generation <= gc.row.Generation {
			ranges = append(ranges, objects.Range{Start: r.Start, End: r.Start + event.Address(r.Used)})
		}
	}
	return ranges
}
