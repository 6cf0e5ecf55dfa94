package correlate

import (
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/table"
)

// stated is what the source has said that it can see.
type stated struct {
	managedStacks, finalizers bool
	// These are set by the first kernel event of their kind, since the kernel logs all processes or none.
	handles, threads    bool
	everywhere, managed []string
}

func (s *stated) add(e *source.Sight) {
	s.managedStacks, s.finalizers = s.managedStacks || e.ManagedStacks, s.finalizers || e.Finalizers
	s.everywhere, s.managed = append(s.everywhere, e.Everywhere...), append(s.managed, e.Managed...)
}

// evidence is what has arrived of one kind of resource in one process.
type evidence struct{ opens, stacks bool }

func (p *process) witness(kind string, open, stack bool) {
	was := p.witnessed[kind]
	p.witnessed[kind] = evidence{was.opens || open, was.stacks || stack}
}

// sightRows joins what the source stated with what it proved by sending. Handles get a row even if they were not seen.
func (c *Correlator) sightRows(p *process, add func(Row)) {
	seen := slices.AppendSeq(slices.Clone(c.stated.everywhere), maps.Keys(p.witnessed))
	finalizers := c.stated.finalizers
	if m := p.managed; m != nil {
		// The runtime logs finalized objects at the same level as allocations.
		seen, finalizers = append(seen, c.stated.managed...), finalizers || m.finalizer.logged || len(m.allocations.sites) > 0
	}
	if c.stated.handles {
		seen = append(seen, resource.Handle.Name)
	}
	if c.stated.threads {
		seen = append(seen, resource.Thread.Name)
	}
	for _, kind := range slices.Compact(slices.Sorted(slices.Values(append(seen, resource.Handle.Name)))) {
		row := table.Sight{
			At: at(p.ledger.began), Owner: p.Owner, Resource: kind, Method: table.SeenByEvents, Stacks: table.WholeStacks,
			Until: int64(c.now), Stream: c.stream,
		}
		switch e := p.witnessed[kind]; {
		case c.stated.managedStacks:
			row.Stacks = table.ManagedStacks
		case e.opens && !e.stacks:
			row.Stacks = table.NoStacks
		}
		switch {
		case kind != resource.Handle.Name:
		case slices.Contains(seen, kind):
			row.Types = strings.Join(c.options.Scope.Types, ",")
		case finalizers:
			row.Method = table.SeenByFinalizers
		default:
			row.Method = table.NotSeen
		}
		add(&row)
	}
}
