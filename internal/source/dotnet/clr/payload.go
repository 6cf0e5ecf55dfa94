package clr

import (
	"encoding/binary"
	"fmt"

	"leaktrace/event"
)

// payload reads packed little-endian fields. Past the end it yields zeros and
// remembers that, so that a decoder checks once, after its last field.
type payload struct {
	rest  []byte
	wide  bool
	short bool
}

var zeros [16]byte

// take returns the next n bytes, where n is at most len(zeros).
func (p *payload) take(n int) []byte {
	if len(p.rest) < n {
		p.rest, p.short = nil, true
		return zeros[:n]
	}
	field := p.rest[:n]
	p.rest = p.rest[n:]
	return field
}

func (p *payload) skip(n int) {
	if len(p.rest) < n {
		p.rest, p.short = nil, true
		return
	}
	p.rest = p.rest[n:]
}

func (p *payload) u8() uint8   { return p.take(1)[0] }
func (p *payload) u16() uint16 { return binary.LittleEndian.Uint16(p.take(2)) }
func (p *payload) u32() uint32 { return binary.LittleEndian.Uint32(p.take(4)) }
func (p *payload) u64() uint64 { return binary.LittleEndian.Uint64(p.take(8)) }

// skipInstance passes over ClrInstanceID, which tells apart side-by-side runtimes.
func (p *payload) skipInstance() { p.skip(2) }

func (p *payload) pointerSize() int {
	if p.wide {
		return 8
	}
	return 4
}

func (p *payload) pointer() event.Address {
	if p.wide {
		return event.Address(p.u64())
	}
	return event.Address(p.u32())
}

func (p *payload) text() event.UTF16 {
	for i := 0; i+1 < len(p.rest); i += 2 {
		if p.rest[i]|p.rest[i+1] == 0 {
			text := p.rest[:i]
			p.rest = p.rest[i+2:]
			return text
		}
	}
	p.rest, p.short = nil, true
	return nil
}

// guid returns "" for the all-zero GUID, which stands for none.
func (p *payload) guid() string {
	g := p.take(16)
	if [16]byte(g) == zeros {
		return ""
	}
	le := binary.LittleEndian
	return fmt.Sprintf("%08x-%04x-%04x-%x-%x", le.Uint32(g), le.Uint16(g[4:]), le.Uint16(g[6:]), g[8:10], g[10:])
}

// fitting returns count if that many records of at least size bytes can follow, and otherwise 0.
func (p *payload) fitting(count uint32, size int) int {
	if uint64(count)*uint64(size) > uint64(len(p.rest)) {
		p.rest, p.short = nil, true
		return 0
	}
	return int(count)
}
