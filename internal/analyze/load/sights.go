package load

import (
	"math"
	"slices"

	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// eventsPerBuffer stands in for the unknown contents of a lost buffer. A 64 KB buffer holds about this many handle events.
const eventsPerBuffer = 1600

// Lost is the most events that may be missing from within one stream, or from all for 0.
func (t *Trace) Lost(stream int32) (lost int64) {
	for _, l := range t.Losses {
		// What precedes or follows a stream takes no close from an open within it.
		if inStream(l, stream) && l.Cause != "overwritten" && l.Cause != "truncated" {
			lost += max(1, l.Events+l.Buffers*eventsPerBuffer)
		}
	}
	return lost
}

func inStream(l table.Loss, stream int32) bool { return stream == 0 || l.Stream == stream }

// ManagedOnly is true if the process's source shows its .NET runtime and nothing beneath that.
func (p *Process) ManagedOnly() bool {
	return p.Sights[resource.Handle.Name].Stacks == table.ManagedStacks
}

// Dumped is true if all that is known of the process is heaps that another tool saved.
func (p *Process) Dumped() bool { return p.Sights[resource.Object.Name].Method == table.SeenInDumps }

// Sees is true if the process's source would have reported each open of a kind.
func (p *Process) Sees(kind *resource.Kind) bool {
	method := p.Sights[kind.Name].Method
	return method == table.SeenByEvents || method == table.SeenByBoth
}

func (t *Trace) applySights(p *Process) {
	sight := p.Sights[resource.Handle.Name]
	p.Lost, p.CutAt, p.Managed = t.Lost(sight.Stream), math.MaxInt64, p.Managed || p.ManagedOnly()
	for _, l := range t.Losses {
		// The kernel's events run out one processor at a time, and the runtime's all at once.
		if inStream(l, sight.Stream) && l.Cause == "truncated" && !p.ManagedOnly() {
			p.CutAt = min(p.CutAt, l.Nanos)
		}
	}
	// Files that were imported together need not have ended together.
	if sight.Until > 0 && len(t.Manifest().Inputs) > 0 {
		p.End = min(p.End, sight.Until)
	}
}

// inferSights stands in for the process_sights table in a trace that was stored without it.
func (t *Trace) inferSights() {
	if slices.ContainsFunc(t.Processes, func(p *Process) bool { return len(p.Sights) > 0 }) {
		return
	}
	m := t.Manifest()
	for _, p := range t.Processes {
		seen := map[string]bool{}
		for _, g := range p.Groups {
			seen[g.Resource] = true
		}
		if p.PID == 0 || !p.target && len(seen) == 0 {
			continue
		}
		// A process with no kernel handles beside its GC handles came from a nettrace that was imported with an ETL file.
		mixedIn := len(m.Inputs) > 1 && seen[resource.GCHandle.Name] && !seen[resource.Handle.Name]
		sight := table.Sight{Method: table.SeenByEvents, Stacks: table.WholeStacks, Types: m.Settings["types"]}
		if m.Source == "nettrace" || m.Source == "eventpipe" || mixedIn {
			sight.Stacks = table.ManagedStacks
		} else if m.HandleTracing {
			seen[resource.Handle.Name], seen[resource.Thread.Name] = true, true
		}
		for _, kind := range []*resource.Kind{resource.Handle, resource.GCHandle, resource.Thread, resource.Timer} {
			if live := m.Source == "eventpipe" && kind != resource.Handle || m.Source == "etw" && p.Managed; live || seen[kind.Name] {
				p.Sights[kind.Name] = sight
			}
		}
		if !p.Sees(resource.Handle) {
			if sight.Method = table.NotSeen; m.Source == "eventpipe" || len(p.Allocations)+len(p.Finalizations) > 0 {
				sight.Method = table.SeenByFinalizers
			}
			p.Sights[resource.Handle.Name] = sight
		}
	}
}
