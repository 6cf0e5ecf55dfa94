package correlate

import (
	"leaktrace/correlate/internal/objects"
	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

// allocations sums what a process allocates, and remembers where each live object came from.
type allocations struct {
	byKey map[allocationKey]*allocationSite
	// sites is indexed by the tags in objects, less one.
	sites       []*allocationSite
	touched     []*allocationSite
	since, last event.Time
	objects     objects.Tracker
}

type allocationKey struct {
	stack   table.StackID
	typ     *managedType
	sampled bool
}

// allocationSite sums one type under one stack over the current interval.
type allocationSite struct {
	allocationKey
	// asOrigin stands for the stack where a GC handle's site is inferred from it.
	asOrigin     stack
	typeID       clr.TypeID
	number       uint32
	count, bytes int64
}

// origin returns where the object at an address was allocated, or nil.
func (a *allocations) origin(address event.Address) *allocationSite {
	if o := a.objects.Find(address); o != nil {
		return a.sites[o.Tag-1]
	}
	return nil
}

func (c *Correlator) allocate(p *process, e *clr.Allocation) {
	m, a := p.managed, &p.managed.allocations
	if c.now-a.since >= 2*periodAt(c.now-p.ledger.began) {
		a.endInterval(p.Owner, c.emit)
		a.since = c.now
	}
	site := m.allocationSite(c.stack(p, &e.Header), e)
	if site.count == 0 {
		a.touched = append(a.touched, site)
	}
	site.count += max(1, int64(e.Count))
	site.bytes += int64(e.Bytes)
	a.last = e.Time
	if e.Object != 0 {
		a.objects.Add(objects.Object{Address: e.Object, Tag: site.number})
	}
	if !e.Sample {
		m.recentOn(e.TID).allocated = site.typ
	}
}

func (m *managed) allocationSite(s *stack, e *clr.Allocation) *allocationSite {
	if s != nil && s.allocation != nil && s.allocation.typeID == e.Type && s.allocation.sampled == e.Sample {
		return s.allocation
	}
	a := &m.allocations
	key := allocationKey{s.ID(), m.typeOf(e.Type), e.Sample}
	site := a.byKey[key]
	if site == nil {
		site = &allocationSite{allocationKey: key, asOrigin: stack{id: key.stack}, typeID: e.Type, number: uint32(len(a.sites) + 1)}
		a.byKey[key], a.sites = site, append(a.sites, site)
		if key.typ.sampleName == "" {
			key.typ.sampleName = e.TypeName.String()
		}
	}
	if s != nil {
		s.allocation = site
	}
	return site
}

// endInterval holds back the sums of types that have no name yet.
func (a *allocations) endInterval(owner table.Owner, emit func(Row)) {
	unnamed := a.touched[:0]
	for _, site := range a.touched {
		if site.typ.String() == unknownType {
			unnamed = append(unnamed, site)
			continue
		}
		emit(a.row(owner, site))
		site.count, site.bytes = 0, 0
	}
	a.touched = unnamed
}

func (a *allocations) rows(owner table.Owner, add func(Row)) {
	for _, site := range a.touched {
		add(a.row(owner, site))
	}
}

func (a *allocations) row(owner table.Owner, site *allocationSite) *table.Allocation {
	return &table.Allocation{
		At: at(a.last), Owner: owner, Type: site.typ.String(), Stack: site.stack,
		Count: site.count, Bytes: site.bytes, Sampled: site.sampled,
	}
}
