package live

import (
	"sync"

	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/windows/decode"
	"leaktrace/internal/source/windows/wire"
)

// Heaps gauges each .NET process's heap as the records arrive, seconds before they are in order.
type Heaps struct {
	mu      sync.Mutex
	gauges  map[uint32]*clr.HeapGauge
	decoder clr.Decoder
}

// Observe takes note of a sampled allocation, a collection's result or a process's end.
func (h *Heaps) Observe(r *wire.Record) {
	const idHeapStats, idAllocationTick = 4, 10
	ended := r.Provider == wire.Process && r.ID == wire.OpEnd
	if !ended && (r.Provider != wire.Runtime || r.ID != idHeapStats && r.ID != idAllocationTick) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if ended {
		p, _ := decode.ProcessOf(r)
		delete(h.gauges, uint32(p.ID))
		return
	}
	if h.gauges == nil {
		h.gauges = map[uint32]*clr.HeapGauge{}
	}
	if h.gauges[r.PID] == nil {
		h.gauges[r.PID] = new(clr.HeapGauge)
	}
	record := clr.Record{Provider: clr.RuntimeProvider, ID: r.ID, Version: r.Version, PointerSize: int(r.PointerSize), Payload: r.Payload}
	_ = h.decoder.Decode(&record, h.gauges[r.PID].See) // the stream's own decoder counts the damage
}

// Size is empty for a process that has sent nothing yet.
func (h *Heaps) Size(pid uint32) clr.HeapSize {
	h.mu.Lock()
	defer h.mu.Unlock()
	if gauge := h.gauges[pid]; gauge != nil {
		return gauge.Size()
	}
	return clr.HeapSize{}
}
