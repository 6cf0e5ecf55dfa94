package decode

import (
	"bytes"
	"encoding/binary"
	"strings"

	"leaktrace/event"
)

// fields reads a packed payload from the front. Past its end it yields zeros and sets short.
type fields struct {
	data        []byte
	pointerSize int
	short       bool
}

var zeros [16]byte

// take returns the next n bytes, where n is at most len(zeros).
func (f *fields) take(n int) []byte {
	if len(f.data) < n {
		f.data, f.short = nil, true
		return zeros[:n]
	}
	taken := f.data[:n]
	f.data = f.data[n:]
	return taken
}

func (f *fields) skip(n int) {
	f.short = f.short || len(f.data) < n
	f.data = f.data[min(n, len(f.data)):]
}

func (f *fields) uint16() uint16 { return binary.LittleEndian.Uint16(f.take(2)) }
func (f *fields) uint32() uint32 { return binary.LittleEndian.Uint32(f.take(4)) }
func (f *fields) pid() event.PID { return event.PID(f.uint32()) }

func (f *fields) pointer() event.Address {
	if f.pointerSize == 4 {
		return event.Address(f.uint32())
	}
	return event.Address(binary.LittleEndian.Uint64(f.take(8)))
}

// utf16 reads up to a terminator or the payload's end.
func (f *fields) utf16() event.UTF16 {
	data, n := f.data, 0
	for n+1 < len(data) && data[n]|data[n+1] != 0 {
		n += 2
	}
	f.data = data[min(n+2, len(data)):]
	return data[:n]
}

// narrow reads 8-bit text up to a terminator or the payload's end.
func (f *fields) narrow() string {
	text, rest, _ := bytes.Cut(f.data, []byte{0})
	f.data = rest
	return strings.ToValidUTF8(string(text), "\uFFFD")
}
