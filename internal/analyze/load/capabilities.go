package load

import (
	"math"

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
	return p.Capabilities[resource.Handle.Name].Stacks == table.ManagedStacks
}

// Dumped is true if all that is known of the process is heaps that another tool saved.
func (p *Process) Dumped() bool {
	return p.Capabilities[resource.Object.Name].Method == table.SeenInDumps
}

// Sees is true if the process's source would have reported each open of a kind.
func (p *Process) Sees(kind *resource.Kind) bool {
	method := p.Capabilities[kind.Name].Method
	return method == table.SeenByEvents || method == table.SeenByBoth
}

func (t *Trace) applyCapabilities(p *Process) {
	capability := p.Capabilities[resource.Handle.Name]
	p.Lost, p.CutAt, p.Managed = t.Lost(capability.Stream), math.MaxInt64, p.Managed || p.ManagedOnly()
	for _, l := range t.Losses {
		// The kernel's events run out one processor at a time, and the runtime's all at once.
		if inStream(l, capability.Stream) && l.Cause == "truncated" && !p.ManagedOnly() {
			p.CutAt = min(p.CutAt, l.Nanos)
		}
	}
	// Files that were imported together need not have ended together.
	if capability.Until > 0 && len(t.Manifest().Inputs) > 0 {
		p.End = min(p.End, capability.Until)
	}
}
