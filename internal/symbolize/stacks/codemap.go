package stacks

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"leaktrace/internal/table"
)

// CodeMap knows which code lay at an address of a process at a given time.
type CodeMap struct {
	processes map[table.ProcessKey]*processCode
	drivers   spans[*Module]
	modules   map[Module]*Module
	locations map[locationKey]*Location
	all       []*Location
}

type processCode struct {
	images     spans[*Module]
	methods    spans[*table.Method]
	assemblies map[int64]*Module
	ilMaps     map[methodBody]*table.ILMap
}

type methodBody struct{ method, reJIT int64 }

type locationKey struct {
	module *Module
	offset uint64
	method string
	token  uint32
	il     int32
}

// NewCodeMap returns an empty map.
func NewCodeMap() *CodeMap {
	return &CodeMap{processes: map[table.ProcessKey]*processCode{}, modules: map[Module]*Module{}, locations: map[locationKey]*Location{}}
}

func (c *CodeMap) process(key table.ProcessKey) *processCode {
	p := c.processes[key]
	if p == nil {
		p = &processCode{assemblies: map[int64]*Module{}, ilMaps: map[methodBody]*table.ILMap{}}
		c.processes[key] = p
	}
	return p
}

// Forget drops what is known of a process that will have no more stacks.
func (c *CodeMap) Forget(key table.ProcessKey) { delete(c.processes, key) }

// AddModule takes a row of the modules table. Rows come in time order.
func (c *CodeMap) AddModule(row *table.Module) {
	build := Module{
		Name: row.Name, Path: row.Path, Size: uint32(row.Size), TimeStamp: uint32(row.TimeStamp),
		PDBPath: row.PDBPath, PDBGUID: row.PDBGUID, PDBAge: uint32(row.PDBAge), BuildID: row.BuildID, Managed: row.ManagedID != 0,
	}
	if c.modules[build] == nil {
		module := build
		module.System = isSystemModule(row.Name, row.Path)
		c.modules[build] = &module
	}
	module := c.modules[build]
	if build.Managed {
		if p := c.process(row.Process); p.assemblies[row.ManagedID] == nil || module.PDBGUID != "" {
			p.assemblies[row.ManagedID] = module
		}
		return
	}
	images := &c.drivers
	if row.PID != 0 {
		images = &c.process(row.Process).images
	}
	known := images.add(row.Op, row.Nanos, uint64(row.Base), uint64(row.Size), module, func(m *Module) bool { return m.Name == module.Name })
	// One sighting of an image may carry the identity that another lacks.
	if (*known).PDBGUID == "" && (module.PDBGUID != "" || module.TimeStamp != 0) {
		*known = module
	}
}

// AddMethod takes a row of the methods table. Rows come in time order.
func (c *CodeMap) AddMethod(row *table.Method) {
	m := *row
	c.process(m.Process).methods.add(m.Op, m.Nanos, uint64(m.Start), uint64(uint32(m.Size)), &m,
		func(known *table.Method) bool { return known.MethodID == m.MethodID })
}

// AddILMap takes a row of the il_maps table.
func (c *CodeMap) AddILMap(row *table.ILMap) {
	m := *row
	c.process(m.Process).ilMaps[methodBody{m.MethodID, m.ReJIT}] = &m
}

// Place resolves a stack with the code that was loaded when it was first seen.
func (c *CodeMap) Place(row *table.RawStack) *Stack {
	p := c.process(row.Process)
	s := &Stack{ID: row.Stack, Owner: row.Owner, Addresses: row.Addresses, Borrowed: row.Borrowed, Locations: make([]*Location, len(row.Addresses))}
	for i, address := range row.Addresses {
		key, recompiled := c.locate(p, uint64(address), row.Nanos)
		if recompiled {
			s.Recompiled |= 1 << i
		}
		l := c.locations[key]
		if l == nil {
			l = &Location{Module: key.module, Offset: key.offset, Method: key.method, Token: key.token, IL: key.il}
			c.locations[key] = l
			c.all = append(c.all, l)
		}
		s.Locations[i] = l
	}
	return s
}

func (c *CodeMap) locate(p *processCode, address uint64, at int64) (_ locationKey, recompiled bool) {
	// A return address may lie one past the end of its caller.
	call := address - 1
	key := locationKey{offset: address, il: -1}
	image := p.images.find(call, at)
	if image == nil {
		image = c.drivers.find(call, at)
	}
	if image != nil {
		key.module, key.offset = image.code, address-image.start
	}
	body := p.methods.find(call, at)
	if body == nil {
		return key, false
	}
	m := body.code
	if image == nil {
		key.offset = 0
	}
	if assembly := p.assemblies[m.ManagedID]; assembly != nil {
		key.module = assembly
	}
	key.method, key.token = m.TypeName+"."+m.Name, uint32(m.Token)
	// Precompiled code has no map, and shares its ids with the first jitted body.
	if ilMap := p.ilMaps[methodBody{m.MethodID, m.ReJIT}]; ilMap != nil && image == nil {
		key.il = ilOffset(ilMap, int32(call-body.start))
		if m.Unoptimized {
			key.il = lastCallOffset(ilMap, int32(call-body.start), key.il)
		}
	}
	return key, m.ReJIT != 0 && !m.Unoptimized
}

// ilOffset takes the last real entry at or below a native offset. Negative entries mark prologs and epilogs.
func ilOffset(m *table.ILMap, native int32) int32 {
	il, best := int32(-1), int32(-1)
	for i, from := range m.Native[:min(len(m.Native), len(m.IL))] {
		if from <= native && from >= best && m.IL[i] >= 0 {
			il, best = m.IL[i], from
		}
	}
	return il
}

// lastCallOffset refines the IL offset of a call that ends its stretch of unoptimised code. The map has no entry where the
// compiler hands a value from one statement to the next on the stack, so the stretch may have begun on an earlier line.
func lastCallOffset(m *table.ILMap, native, il int32) int32 {
	// A call takes five bytes of IL, and what stores its result at most a dozen of native code.
	const callBytes, storeBytes = 5, 12
	nextIL, nextNative := int32(math.MaxInt32), int32(math.MaxInt32)
	for i, from := range m.Native[:min(len(m.Native), len(m.IL))] {
		if m.IL[i] > il && m.IL[i] < nextIL {
			nextIL, nextNative = m.IL[i], from
		}
	}
	if il < 0 || nextNative <= native || nextNative-native > storeBytes {
		return il
	}
	return max(il, nextIL-callBytes)
}

// span is a range of addresses that held one piece of code for a range of time.
type span[T any] struct {
	start, end  uint64
	from, until int64
	code        T
	// reach is the highest end among this span and those sorted before it.
	reach uint64
}

type spans[T any] struct {
	latest map[uint64]*span[T]
	all    []*span[T]
	sorted int
}

// add records a load, unload or sighting, and returns where the span keeps its code.
func (s *spans[T]) add(op string, at int64, start, size uint64, code T, same func(T) bool) *T {
	known := s.latest[start]
	live := known != nil && known.until == math.MaxInt64
	if !live || op == table.OpStart || !same(known.code) {
		if live {
			known.until = at
		}
		// Code that is first heard of by a sighting or an unload has been there for all we know.
		known = &span[T]{start: start, end: start + size, from: math.MinInt64, until: math.MaxInt64, code: code}
		if op == table.OpStart {
			known.from = at
		}
		if s.latest == nil {
			s.latest = map[uint64]*span[T]{}
		}
		s.latest[start] = known
		s.all = append(s.all, known)
	}
	if op == table.OpEnd {
		known.until = at
	}
	return &known.code
}

// find returns the span that covered an address at a time: the last to be loaded, or else the first to end.
func (s *spans[T]) find(address uint64, at int64) *span[T] {
	if s.sorted < len(s.all) {
		slices.SortStableFunc(s.all, func(a, b *span[T]) int { return cmp.Compare(a.start, b.start) })
		var reach uint64
		for _, sp := range s.all {
			reach = max(reach, sp.end)
			sp.reach = reach
		}
		s.sorted = len(s.all)
	}
	var best *span[T]
	above := sort.Search(len(s.all), func(i int) bool { return s.all[i].start > address })
	for i := above - 1; i >= 0 && s.all[i].reach > address; i-- {
		sp := s.all[i]
		if address >= sp.end || at < sp.from || at > sp.until {
			continue
		}
		if best == nil || sp.from > best.from || sp.from == best.from && sp.until < best.until {
			best = sp
		}
	}
	return best
}
