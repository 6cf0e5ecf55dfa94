//go:build linux

package linux

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"leaktrace/event"
	"leaktrace/internal/elfid"
	"leaktrace/internal/source/linux/perf"
	"leaktrace/internal/source/linux/unwind"
)

// code is a process's executable memory.
type code struct {
	// mappings are in order of address.
	mappings []*mapping
	rules    map[uint64]unwind.Rule
}

// file identifies a mapped file. /proc does not give the generation, which is then 0.
type file struct {
	device, inode uint64
	generation    uint32
}

type mapping struct {
	start, end, offset uint64
	file
	path string
	// at is when it was made, by the records' clock, or 0.
	at int64
	// image is nil for jitted code, and until a stack has passed through the mapping. module is set once that has been sent.
	image  *unwind.Image
	bias   uint64
	opened bool
	module *event.Module
}

// rememberedRules bounds a process's cache, since jitted code makes ever new addresses.
const rememberedRules = 1 << 16

func (c *code) copyMappings() []*mapping {
	copies := make([]*mapping, len(c.mappings))
	for i, m := range c.mappings {
		copies[i] = new(*m)
		copies[i].module = nil
	}
	return copies
}

func (c *code) firstAbove(address uint64) int {
	return sort.Search(len(c.mappings), func(i int) bool { return c.mappings[i].end > address })
}

// mapCode replaces whatever lay there. Nothing reports an unmapping, so this is where a module is seen to end.
func (t *tracker) mapCode(p *process, m mapping) {
	from := p.firstAbove(m.start)
	to, replacement := from, []*mapping{&m}
	for ; to < len(p.mappings) && p.mappings[to].start < m.end; to++ {
		old := p.mappings[to]
		same := old.inode == m.inode && old.device == m.device && (m.inode == 0 || old.start-old.offset == m.start-m.offset)
		if same && old.start <= m.start && old.end >= m.end {
			return
		}
		if old.image != nil {
			clear(p.rules)
		}
		if old.module != nil {
			unloaded := *old.module
			unloaded.Header, unloaded.Phase = t.header(p, 0), event.End
			t.send(p, &unloaded)
		}
		if old.start < m.start {
			replacement = slices.Insert(replacement, 0, old.part(old.start, m.start))
		}
		if old.end > m.end {
			replacement = append(replacement, old.part(m.end, old.end))
		}
	}
	if p.mappings = slices.Replace(p.mappings, from, to, replacement...); m.inode != 0 {
		clear(p.rules)
	}
}

func (m *mapping) part(start, end uint64) *mapping {
	return &mapping{start: start, end: end, offset: m.offset + start - m.start, file: m.file, path: m.path, at: m.at}
}

// find returns the mapping that holds an address, with its image if it has one.
func (t *tracker) find(p *process, address uint64) *mapping {
	i := p.firstAbove(address)
	if i == len(p.mappings) || p.mappings[i].start > address {
		return nil
	}
	m := p.mappings[i]
	if !m.opened && m.inode != 0 {
		if image := t.image(p, m); image != nil {
			if m.bias, m.opened = image.Bias(m.start, m.end-m.start, m.offset); m.opened {
				m.image = image
			}
		}
	}
	m.opened = true
	return m
}

// walker is a process as the unwinder sees it.
type walker struct {
	*tracker
	*process
}

// RuleFor also sends each module that a stack passes through, and so no others.
func (w walker) RuleFor(address uint64) (unwind.Rule, bool) {
	p := w.process
	rule, known := p.rules[address]
	if known {
		return rule, true
	}
	// A return address may lie one past the end of its caller.
	m := w.find(p, address-1)
	if m == nil {
		return rule, false
	}
	if m.image != nil {
		if rule = m.image.RuleAt(address - 1 - m.bias); m.module == nil {
			m.module = &event.Module{
				Header: w.header(p, 0), Phase: event.Start, Owner: event.PID(p.pid), Path: strings.TrimSuffix(m.path, " (deleted)"),
				Base: event.Address(m.bias + m.image.First), Size: m.image.End - m.image.First, BuildID: m.image.BuildID,
			}
			m.module.Version = cmp.Or(m.image.Version, elfid.VersionInName(m.module.Path))
			w.send(p, new(*m.module))
		}
	}
	if p.rules == nil || len(p.rules) == rememberedRules {
		p.rules = map[uint64]unwind.Rule{}
	}
	p.rules[address] = rule
	return rule, true
}

// Top is the end of the highest mapping.
func (w walker) Top() uint64 {
	if len(w.mappings) == 0 {
		return 0
	}
	return w.mappings[len(w.mappings)-1].end
}

func (t *tracker) copyOf(r *perf.Record) unwind.Copy {
	return unwind.Copy{From: word(r.Registers, t.machine.sp), Data: r.Stack}
}

// chainOf leaves out the marker that begins the user's half.
func (t *tracker) chainOf(r *perf.Record) []event.Address {
	t.chain = t.chain[:0]
	for i := 1; i < len(r.Chain)/8; i++ {
		t.chain = append(t.chain, event.Address(word(r.Chain, i)))
	}
	return t.chain
}

func (t *tracker) stackOf(p *process, r *perf.Record) []event.Address {
	if p.muted || r.Registers == nil {
		return nil
	}
	t.frames = unwind.Walk(t.frames[:0], t.machine.registers(r.Registers), t.copyOf(r), t.chainOf(r), walker{t, p})
	return slices.Clone(t.frames)
}

// runsGoFinalizer needs no copy of the stack, since Go keeps frame pointers.
func (p *process) runsGoFinalizer(t *tracker, r *perf.Record) bool {
	chain := t.chainOf(r)
	if len(chain) == 0 {
		return false
	}
	m := t.find(p, uint64(chain[0]))
	return m != nil && m.image != nil && slices.ContainsFunc(chain, func(a event.Address) bool { return m.image.RunsFinalizers(uint64(a) - m.bias) })
}
