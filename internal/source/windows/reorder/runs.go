package reorder

import (
	"container/heap"
	"encoding/binary"

	"leaktrace/internal/source/windows/wire"
)

// run is a stretch of a chunk whose records are in time order. ticks is the time of the one at its front.
type run struct {
	chunk   *chunk
	ticks   wire.Ticks
	order   uint64
	at, end int32
}

// runs is a heap with the oldest record first.
type runs []run

func (h runs) Len() int      { return len(h) }
func (h runs) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h runs) Less(i, j int) bool {
	return h[i].ticks < h[j].ticks || h[i].ticks == h[j].ticks && h[i].order < h[j].order
}

// Push and Pop carry no value, which would have to be allocated.
func (h *runs) Push(any) {}
func (h *runs) Pop() any {
	last := len(*h) - 1
	(*h)[last], *h = run{}, (*h)[:last]
	return nil
}

func (h *runs) add(r run) {
	*h = append(*h, r)
	heap.Push(h, nil)
}

func (h *runs) removeFirst() { heap.Pop(h) }

// A packed record is this much header, its stack and its payload. ETW gives both lengths 16 bits.
const headerSize = 26

var le = binary.LittleEndian

func packedSize(r *wire.Record) int32 { return int32(headerSize + len(r.Stack) + len(r.Payload)) }

func pack(b []byte, r *wire.Record) int32 {
	le.PutUint64(b, uint64(r.Ticks))
	le.PutUint32(b[8:], r.PID)
	le.PutUint32(b[12:], r.TID)
	le.PutUint16(b[16:], r.ID)
	le.PutUint16(b[18:], uint16(len(r.Stack)))
	le.PutUint16(b[20:], uint16(len(r.Payload)))
	b[22], b[23], b[24], b[25] = uint8(r.Provider), r.Version, r.PointerSize, r.FrameSize
	copy(b[headerSize+copy(b[headerSize:], r.Stack):], r.Payload)
	return packedSize(r)
}

func ticksOf(b []byte) wire.Ticks { return wire.Ticks(le.Uint64(b)) }

func unpack(b []byte, r *wire.Record) int32 {
	r.Ticks, r.PID, r.TID, r.ID = ticksOf(b), le.Uint32(b[8:]), le.Uint32(b[12:]), le.Uint16(b[16:])
	r.Provider, r.Version, r.PointerSize, r.FrameSize = wire.Provider(b[22]), b[23], b[24], b[25]
	r.Stack = b[headerSize:][:le.Uint16(b[18:])]
	r.Payload = b[headerSize+len(r.Stack):][:le.Uint16(b[20:])]
	return packedSize(r)
}
