package correlate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/table"
)

// capabilities is what the source has said that it can see.
type capabilities struct {
	managedStacks, finalizers, dumps bool
	// These are set by the first kernel event of their kind, since the kernel logs all processes or none.
	handles, threads    bool
	descriptors         source.DescriptorMethod
	everywhere, managed []string
	missed              map[string]string
}

func (s *capabilities) add(e *source.Capability) {
	s.managedStacks, s.finalizers = s.managedStacks || e.ManagedStacks, s.finalizers || e.Finalizers
	s.everywhere, s.managed = union(s.everywhere, e.Everywhere), union(s.managed, e.Managed)
	s.dumps = s.dumps || e.Dumps
	if e.Missed != nil {
		s.missed = e.Missed
	}
	s.descriptors = cmp.Or(e.Descriptors, s.descriptors)
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// evidence is what has arrived of one kind of resource in one process.
type evidence struct{ opens, stacks bool }

func (p *process) observe(kind string, open, stack bool) {
	was := p.observed[kind]
	p.observed[kind] = evidence{was.opens || open, was.stacks || stack}
}

// capabilityRows joins what the source stated with what it proved by sending. What the system has gets a row even if it was not seen.
func (c *Correlator) capabilityRows(p *process, add func(Row)) {
	s := &c.capabilities
	seen := slices.AppendSeq(slices.Clone(s.everywhere), maps.Keys(p.observed))
	if p.managed != nil {
		seen = append(seen, s.managed...)
	}
	if s.threads {
		seen = append(seen, resource.Thread.Name)
	}
	listed := slices.AppendSeq([]string{resource.Handle.Name}, maps.Keys(s.missed))
	if c.overETW() {
		listed = append(listed, resource.GDI.Name, resource.User.Name)
	}
	if s.dumps {
		seen = []string{resource.Object.Name}
	}
	for _, kind := range union(seen, listed) {
		row := table.Capability{
			At: at(p.ledger.began), Owner: p.Owner, Resource: kind, Method: table.SeenByEvents, Stacks: table.WholeStacks,
			Until: int64(c.now), Stream: c.stream,
		}
		fromRuntime := s.descriptors != source.SystemCalls || resource.Named(kind).Managed
		if e := p.observed[kind]; s.managedStacks && fromRuntime && (p.managed != nil || s.descriptors == 0) {
			row.Stacks = table.ManagedStacks
		} else if e.opens && !e.stacks || s.descriptors == source.Listings {
			row.Stacks = table.NoStacks
		}
		switch {
		case kind == resource.Handle.Name:
			row.Method, row.Types = c.handleCapability(p, s.handles || slices.Contains(seen, kind)), strings.Join(c.options.Scope.Types, ",")
		case !slices.Contains(seen, kind):
			row.Method, row.Reason = table.NotSeen, s.missed[kind]
		case s.dumps:
			row.Method = table.SeenInDumps
		}
		add(&row)
	}
}

func (c *Correlator) handleCapability(p *process, events bool) string {
	s, m := &c.capabilities, p.managed
	// The runtime logs finalized objects at the same level as allocations.
	finalizers := m != nil && (s.finalizers || m.finalizer.logged || len(m.allocations.sites) > 0)
	switch {
	case s.descriptors == source.SystemCalls && finalizers:
		return table.SeenByBoth
	case s.descriptors == source.SystemCalls || s.descriptors == 0 && events:
		return table.SeenByEvents
	case finalizers:
		return table.SeenByFinalizers
	case s.descriptors == source.Listings:
		return table.SeenByListing
	}
	return table.NotSeen
}

func (c *Correlator) overETW() bool { return c.options.Kernel && c.capabilities.descriptors == 0 }
