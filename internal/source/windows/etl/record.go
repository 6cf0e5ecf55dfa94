package etl

import (
	"encoding/binary"

	"leaktrace/internal/source/windows/wire"
)

var le = binary.LittleEndian

// The sizes of the record headers.
const (
	messageHeader  = 8
	perfInfoHeader = 16
	compactHeader  = 24
	systemHeader   = 32
	classicHeader  = 48
	instanceHeader = 72
	eventHeader    = 80
)

// kinds gives the header size and pointer size of each kind of record.
var kinds = [256]struct{ header, pointer uint8 }{
	1: {systemHeader, 4}, 2: {systemHeader, 8},
	3: {compactHeader, 4}, 4: {compactHeader, 8},
	16: {perfInfoHeader, 4}, 17: {perfInfoHeader, 8},
	10: {classicHeader, 4}, 20: {classicHeader, 8},
	11: {instanceHeader, 4}, 21: {instanceHeader, 8},
	18: {eventHeader, 4}, 19: {eventHeader, 8},
}

// groups gives the provider of a kernel record.
var groups = [256]wire.Provider{
	0x00: wire.Header, 0x03: wire.Process, 0x05: wire.Thread, 0x0B: wire.Config,
	0x11: wire.Object, 0x14: wire.Image, 0x18: wire.StackWalk,
}

// The marks in a record's fourth byte.
const (
	markHeader  = 0xC0
	markMessage = 0x90
)

// parseRecord reads the record that opens data, and returns the distance to
// the next, or 0 if there is no whole record. A WPP message is given no time.
func parseRecord(data []byte, r *wire.Record) int {
	if len(data) < messageHeader {
		return 0
	}
	size := int(le.Uint16(data))
	if data[3]&markHeader != markHeader {
		if data[3] != markMessage || size < messageHeader || size > len(data) {
			return 0
		}
		*r = wire.Record{}
		return aligned(size)
	}
	kind := kinds[data[2]]
	header := int(kind.header)
	if header <= systemHeader {
		size = int(le.Uint16(data[4:]))
	}
	if header == 0 || size < header || size > len(data) {
		return 0
	}
	data = data[:size]
	r.PointerSize, r.Stack = kind.pointer, nil
	if header == perfInfoHeader {
		r.PID, r.TID, r.Ticks = 0, 0, wire.Ticks(le.Uint64(data[8:]))
	} else {
		r.TID, r.PID, r.Ticks = le.Uint32(data[8:]), le.Uint32(data[12:]), wire.Ticks(le.Uint64(data[16:]))
	}
	switch {
	case header <= systemHeader:
		r.Provider, r.ID, r.Version = groups[data[7]], uint16(data[6]), data[0]
		// Processor counters, and the index of a PEBS sample, can precede the payload.
		header += 8 * int(data[1]&7+data[1]>>7)
	case header == eventHeader:
		r.Identify(wire.ReadGUID(data[24:]), le.Uint16(data[40:]), data[45])
		r.Version = data[42]
		if hasItems := data[4]&1 != 0; hasItems {
			header = parseItems(data, r)
		}
	default:
		r.Provider, r.ID, r.Version = wire.ProviderOf(wire.ReadGUID(data[24:])), uint16(data[4]), data[6]
		if r.Provider >= wire.Runtime {
			// The runtime's old classic events have no event id.
			r.Provider = wire.Other
		}
	}
	if header > size {
		return 0
	}
	r.Payload = data[header:]
	return aligned(size)
}

// parseItems reads a record's extended items and returns where they end, which is past the record if they are broken.
func parseItems(record []byte, r *wire.Record) int {
	const itemHeader = 8
	for at := eventHeader; at+itemHeader <= len(record); {
		item := record[at:]
		size, dataSize, more := int(le.Uint16(item)), int(le.Uint16(item[6:])), item[4]&1 != 0
		if size < itemHeader+dataSize || size > len(item) {
			break
		}
		r.AddItem(le.Uint16(item[2:]), item[itemHeader:itemHeader+dataSize])
		if at += size; !more {
			return at
		}
	}
	return len(record) + 1
}

func aligned(size int) int { return (size + 7) &^ 7 }
