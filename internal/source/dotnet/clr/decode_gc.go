package clr

import (
	"math"

	"leaktrace/event"
)

type startedGC struct {
	number  uint32
	version uint8
}

func (d *Decoder) gcStart() {
	const background = 1
	r := d.record
	if r.Version == 0 {
		return // .NET Framework 2's, which has no generation
	}
	gc := &event.GC{Header: r.Header, Phase: event.Start, Number: d.u32(), Generation: d.u32(), Reason: d.u32(), Background: d.u32() == background}
	// .NET Framework 4.5.2 logs each start twice, in two versions.
	if last, ok := d.startedGCs[r.PID]; d.short || ok && last.number == gc.Number && last.version != r.Version {
		return
	}
	if d.startedGCs == nil {
		d.startedGCs = map[event.PID]startedGC{}
	}
	d.startedGCs[r.PID] = startedGC{gc.Number, r.Version}
	d.emit(gc)
}

func (d *Decoder) gcEnd() {
	if d.record.Version == 0 {
		return
	}
	delete(d.startedGCs, d.record.PID)
	d.emit(&event.GC{Header: d.record.Header, Phase: event.End, Number: d.u32(), Generation: d.u32()})
}

func (d *Decoder) heapStats() {
	stats := &HeapStats{Header: d.record.Header}
	for generation := range 4 {
		stats.Sizes[generation] = d.u64()
		d.skip(8) // bytes promoted
	}
	d.skip(8 + 8 + 4 + 4) // finalization's bytes and count, pinned objects, sync blocks
	stats.GCHandles = d.u32()
	if d.record.Version >= 2 {
		d.skipInstance()
		stats.Sizes[4] = d.u64()
	}
	d.emit(stats)
}

func (d *Decoder) generationRange() {
	d.generation = GenerationRange{Header: d.record.Header, Generation: d.u8(), Start: d.pointer(), Used: d.u64(), Reserved: d.u64()}
	d.emit(&d.generation)
}

func (d *Decoder) bulkSurvivors(moved bool) {
	size := d.pointerSize() + 8
	if moved {
		size += d.pointerSize()
	}
	_, count := d.bulkHeader(size)
	moves := d.survivors.Moves[:0]
	for range count {
		from := d.pointer()
		to := from
		if moved {
			to = d.pointer()
		}
		moves = append(moves, Move{Old: from, New: to, Length: d.u64()})
	}
	d.survivors = Survivors{d.record.Header, moves}
	d.emit(&d.survivors)
}

func (d *Decoder) objectAllocation() {
	a := &d.allocation
	a.Header, a.TypeName, a.Sample = d.record.Header, nil, false
	a.Object, a.Type, a.Count, a.Bytes = d.pointer(), TypeID(d.pointer()), uint64(d.u32()), d.u64()
	d.emit(a)
}

func (d *Decoder) allocationTick() {
	if d.record.Version < 2 {
		return // it names no type
	}
	d.skip(4 + 4) // the amount in 32 bits, the heap's kind
	d.skipInstance()
	d.allocation = Allocation{Header: d.record.Header, Sample: true, Count: 1, Bytes: d.u64(), Type: TypeID(d.pointer()), TypeName: d.text()}
	if d.record.Version >= 3 {
		d.skip(4) // heap index
		d.allocation.Object = d.pointer()
	}
	if d.record.Version >= 4 {
		d.allocation.Size = d.u64()
	}
	d.emit(&d.allocation)
}

func (d *Decoder) allocationSample() {
	const meanBytesBetweenSamples = 100 << 10
	d.skip(4) // the heap's kind
	d.skipInstance()
	d.allocation = Allocation{Header: d.record.Header, Sample: true, Count: 1, Type: TypeID(d.pointer()), TypeName: d.text(), Object: d.pointer()}
	// Each byte has the same chance, so an object weighs its size over its chance of being picked.
	d.allocation.Size = d.u64()
	if size := float64(d.allocation.Size); size > 0 {
		d.allocation.Bytes = uint64(size / -math.Expm1(-size/meanBytesBetweenSamples))
	}
	d.emit(&d.allocation)
}

func (d *Decoder) finalizeObject() {
	d.finalize = Finalize{Header: d.record.Header, Type: TypeID(d.pointer()), Object: d.pointer()}
	d.emit(&d.finalize)
}

func (d *Decoder) setGCHandle() {
	h := &d.setHandle
	h.Header = d.record.Header
	h.ID, h.Object, h.Kind = d.pointer(), d.pointer(), HandleKind(d.u32())
	d.emit(h)
}

func (d *Decoder) destroyGCHandle() {
	h := &d.destroyHandle
	h.Header = d.record.Header
	h.ID = d.pointer()
	d.emit(h)
}

func (d *Decoder) bulkType() {
	const delegate, finalizable, array = 1, 2, 8
	count := d.u32()
	d.skipInstance()
	for ; count > 0 && !d.short; count-- {
		t := &d.namedType
		t.Header, t.ID, t.Module = d.record.Header, TypeID(d.u64()), d.u64()
		d.skip(4) // metadata token
		flags := d.u32()
		t.Delegate, t.Finalizable, t.Array = flags&delegate != 0, flags&finalizable != 0, flags&array != 0
		d.skip(1) // element type
		t.Name = d.typeName(d.text())
		d.skip(8 * d.fitting(d.u32(), 8)) // type parameters
		d.emit(t)
	}
}

// typeName decodes each name once: the runtime repeats it after every finalized object.
func (d *Decoder) typeName(text event.UTF16) string {
	const maxCached = 4096
	name, ok := d.typeNames[string(text)]
	if !ok {
		if d.typeNames == nil || len(d.typeNames) == maxCached {
			d.typeNames = map[string]string{}
		}
		name = text.String()
		d.typeNames[string(text)] = name
	}
	return name
}
