package etlscript

import (
	"encoding/binary"
	"unicode/utf16"

	"github.com/google/uuid"
)

var le = binary.LittleEndian

// Providers for Record.
var (
	Runtime   = uuid.MustParse("e13c0d23-ccbc-4e12-931b-d9cc2eee27e4")
	Rundown   = uuid.MustParse("a669021c-c450-4609-a035-5af59af4df18")
	Framework = uuid.MustParse("8e9f5090-2d75-4d03-8a81-e5afbf85daf1")

	imageIdentity = uuid.MustParse("b3e675d7-2554-4f18-830b-2762732560de")
	systemPaths   = uuid.MustParse("9b79ee91-b5fd-41c0-a243-4248e266e9d0")
)

// Record is an event of any provider.
type Record struct {
	Provider uuid.UUID
	// Classic chooses the header of a provider without a manifest, for which ID is the opcode.
	Classic bool
	ID      uint16
	Version uint8
	Payload []byte
	// Stack goes in an extended item, which a classic record cannot have.
	Stack Stack

	pid, tid uint32
}

// Log writes a record from the thread.
func (t *Thread) Log(r Record) {
	r.pid, r.tid = t.process.ID, t.ID
	t.process.script.write(r)
}

// Sample writes a processor sample, a record of no use to a handle trace.
func (t *Thread) Sample() {
	s := t.process.script
	s.writeKernel(kernelRecord{header: perfInfoHeader, group: groupPerfInfo, opcode: 46, version: 2},
		s.payload().pointer(t.process.Exe.At(0x1000)).u32(t.ID).u32(1))
}

func (s *Script) write(r Record) {
	const classicHeader, eventHeader, itemStack64 = 48, 80, 6
	size, kind := eventHeader, s.address(19, 18)
	if r.Classic {
		size, kind = classicHeader, s.address(20, 10)
	}
	header := make([]byte, size)
	header[2], header[3] = byte(kind), 0xC0
	le.PutUint32(header[8:], r.tid)
	le.PutUint32(header[12:], r.pid)
	le.PutUint64(header[16:], uint64(s.advance()))
	copy(header[24:], payload{}.guid(r.Provider).bytes)
	if r.Classic {
		header[4], header[6] = byte(r.ID), r.Version
	} else {
		le.PutUint16(header[40:], r.ID)
		header[42] = r.Version
	}
	if r.Stack != nil {
		header[4] |= 1
		data := uint16(8 + 8*len(r.Stack))
		header = payload{bytes: header}.u16(8 + data).u16(itemStack64).u16(0).u16(data).u64(0).frames(r.Stack).bytes
	}
	le.PutUint16(header, uint16(len(header)+len(r.Payload)))
	s.out.add(header, r.Payload, s.losing)
}

// The sizes of the kernel's record headers.
const (
	perfInfoHeader = 16
	compactHeader  = 24
	systemHeader   = 32
)

// The kernel's event groups.
const (
	groupHeader   = 0x00
	groupProcess  = 0x03
	groupThread   = 0x05
	groupPerfInfo = 0x0F
	groupObject   = 0x11
	groupImage    = 0x14
	groupStack    = 0x18
)

type kernelRecord struct {
	header                 int
	group, opcode, version uint8
	pid, tid               uint32
}

func (r kernelRecord) encode(b *[systemHeader]byte, bits32 bool, at int64, payloadSize int) []byte {
	kind := [...]byte{perfInfoHeader: 17, compactHeader: 4, systemHeader: 2}[r.header]
	if bits32 {
		kind--
	}
	b[0], b[2], b[3], b[6], b[7] = r.version, kind, 0xC0, r.opcode, r.group
	le.PutUint16(b[4:], uint16(r.header+payloadSize))
	if r.header > perfInfoHeader {
		le.PutUint32(b[8:], r.tid)
		le.PutUint32(b[12:], r.pid)
	}
	le.PutUint64(b[min(r.header-8, 16):], uint64(at))
	return b[:r.header]
}

// writeKernel returns the record's raw time.
func (s *Script) writeKernel(r kernelRecord, p payload) int64 {
	var header [systemHeader]byte
	at := s.advance()
	s.out.add(r.encode(&header, s.options.Bits32, at, len(p.bytes)), p.bytes, s.losing)
	s.scratch = p.bytes
	return at
}

// advance moves the clock on by a step and returns the raw time.
// Records of one tick stay on one processor, since nothing else would keep their order.
func (s *Script) advance() int64 {
	if step := int64(s.Step / tick); step > 0 {
		s.out.now += step
		s.out.migrate()
	}
	return s.out.now
}

// payload builds packed little-endian fields.
type payload struct {
	bytes  []byte
	bits32 bool
}

// payload starts a payload in memory that the next one reuses.
func (s *Script) payload() payload { return payload{s.scratch[:0], s.options.Bits32} }

func (p payload) u16(v uint16) payload { return payload{le.AppendUint16(p.bytes, v), p.bits32} }
func (p payload) u32(v uint32) payload { return payload{le.AppendUint32(p.bytes, v), p.bits32} }
func (p payload) u64(v uint64) payload { return payload{le.AppendUint64(p.bytes, v), p.bits32} }
func (p payload) raw(v string) payload { return payload{append(p.bytes, v...), p.bits32} }

func (p payload) pointer(v uint64) payload {
	if p.bits32 {
		return p.u32(uint32(v))
	}
	return p.u64(v)
}

func (p payload) frames(stack Stack) payload {
	for _, address := range stack {
		p = p.pointer(address)
	}
	return p
}

func (p payload) text(v string) payload {
	for _, unit := range utf16.Encode([]rune(v)) {
		p = p.u16(unit)
	}
	return p.u16(0)
}

func (p payload) guid(g uuid.UUID) payload {
	be := binary.BigEndian
	return p.u32(be.Uint32(g[:])).u16(be.Uint16(g[4:])).u16(be.Uint16(g[6:])).raw(string(g[8:]))
}
