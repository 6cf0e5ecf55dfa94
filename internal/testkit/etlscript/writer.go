package etlscript

import (
	"io"
	"time"
)

const bufferHeader = 72

// writer packs records into one buffer for each processor, and writes each when it is full.
type writer struct {
	file    io.WriterAt
	options Options
	err     error

	// origin and now are raw times.
	origin, now int64
	cpus        []cpuBuffer
	cpu         int
	random      uint32

	offset, written, records, lost int64
	packed                         []byte
}

type cpuBuffer struct {
	data []byte
	lost bool
}

func (w *writer) begin(file io.WriterAt, options Options) {
	w.file, w.options = file, options
	w.origin = int64(time.Hour/tick) + options.BootTicks
	w.now, w.offset, w.records = w.origin, int64(options.BufferSize), 1
	w.cpus = make([]cpuBuffer, options.CPUs)
	for i := range w.cpus {
		w.cpus[i].data = make([]byte, bufferHeader, options.BufferSize)
	}
}

// migrate moves to a processor chosen by a fixed sequence, so that a script always gives the same file.
func (w *writer) migrate() {
	w.random = w.random*1664525 + 1013904223
	w.cpu = int(w.random>>16) % len(w.cpus)
}

func (w *writer) add(header, payload []byte, lose bool) {
	b := &w.cpus[w.cpu]
	if lose {
		w.lost, b.lost = w.lost+1, true
		return
	}
	size := len(header) + len(payload)
	if len(b.data)+size > w.options.BufferSize {
		w.flush(w.cpu)
	}
	var padding [7]byte
	b.data = append(append(append(b.data, header...), payload...), padding[:-size&7]...)
	w.records++
}

func (w *writer) flush(cpu int) {
	const eventsLost, compressed = 0x2, 0x40
	b := &w.cpus[cpu]
	used, flags := len(b.data), uint16(0)
	if b.lost {
		flags |= eventsLost
	}
	var stored []byte
	if w.options.Compressed {
		w.packed = Compress(append(w.packed[:0], b.data[:bufferHeader]...), b.data[bufferHeader:])
		stored, flags = w.packed, flags|compressed
	} else {
		stored = w.fill(b.data)
	}
	if ring := int64(w.options.Circular); ring > 0 && w.written%ring == 0 {
		w.offset = int64(w.options.BufferSize)
	}
	w.written++
	w.put(stored, w.offset, w.written, used, cpu, flags)
	w.offset += int64(len(stored))
	b.data, b.lost = b.data[:bufferHeader], false
}

// fill pads a buffer to its full size.
func (w *writer) fill(data []byte) []byte {
	for len(data) < w.options.BufferSize {
		data = append(data, 0xFF)
	}
	return data
}

func (w *writer) put(buffer []byte, offset, sequence int64, used, cpu int, flags uint16) {
	const wideCPU = 0x20
	le.PutUint32(buffer, uint32(len(buffer)))
	le.PutUint32(buffer[4:], uint32(used))
	le.PutUint32(buffer[8:], uint32(used))
	le.PutUint64(buffer[16:], uint64(w.now))
	le.PutUint64(buffer[24:], uint64(sequence))
	le.PutUint16(buffer[40:], uint16(cpu))
	le.PutUint32(buffer[48:], uint32(used))
	le.PutUint16(buffer[52:], flags|wideCPU)
	if w.err == nil {
		_, w.err = w.file.WriteAt(buffer, offset)
	}
}

// finish writes the last buffers, and then the first, whose log header holds the totals.
func (w *writer) finish() error {
	for cpu, b := range w.cpus {
		if len(b.data) > bufferHeader || b.lost {
			w.flush(cpu)
		}
	}
	body := w.logHeader()
	var header [systemHeader]byte
	buffer := make([]byte, bufferHeader, w.options.BufferSize)
	buffer = append(buffer, kernelRecord{header: systemHeader, version: 2}.encode(&header, w.options.Bits32, w.origin, len(body))...)
	buffer = append(buffer, body...)
	const headerBufferType = 4
	buffer[54] = headerBufferType
	w.put(w.fill(buffer), 0, 0, (len(buffer)+7)&^7, 0, 0)
	return w.err
}

func (w *writer) logHeader() []byte {
	const (
		sequential, circular, relogged, compressed = 0x1, 0x2, 0x1_0000, 0x400_0000
		windows10, build, megahertz, counterClock  = 0x0501_000A, 22631, 2900, 1
		unixEpoch                                  = 116_444_736_000_000_000
		timeZoneSize                               = 176
	)
	o := w.options
	mode, buffers, pointerSize := uint32(sequential), w.written, uint32(8)
	if o.Merged {
		mode |= relogged
		if o.Circular > 0 {
			buffers = min(buffers, int64(o.Circular))
		}
	} else if o.Circular > 0 {
		mode = circular
	}
	if o.Compressed {
		mode |= compressed
	}
	if o.Bits32 {
		pointerSize = 4
	}
	start := uint64(unixEpoch + Start.UnixNano()/int64(tick))
	return payload{bits32: o.Bits32}.
		u32(uint32(o.BufferSize)).u32(windows10).u32(build).u32(uint32(o.CPUs)).u64(start + uint64(w.now-w.origin)).
		u32(156_250).u32(uint32(o.Circular * o.BufferSize >> 20)).u32(mode).u32(uint32(1 + buffers)).
		u32(1).u32(pointerSize).u32(uint32(w.lost)).u32(megahertz).pointer(0).pointer(0).
		raw(string(make([]byte, timeZoneSize))).
		u64(start - uint64(time.Hour/tick)).u64(uint64(time.Second / tick)).u64(start).u32(counterClock).u32(0).
		text("scripted").text("scripted.etl").bytes
}
