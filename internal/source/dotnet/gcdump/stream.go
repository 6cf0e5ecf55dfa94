// Package gcdump reads the heap dumps that dotnet-gcdump, PerfView and Visual Studio save.
package gcdump

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf16"
)

const signature = "\x14\x00\x00\x00!FastSerialization.1"

// IsDump is true of the first bytes of a .gcdump. A .netperf has the same signature, and another first object.
func IsDump(head []byte) bool {
	return bytes.HasPrefix(head, []byte(signature)) && bytes.Contains(head[:min(len(head), 80)], []byte("GCHeapDump"))
}

// The tags of PerfView's FastSerialization.
const (
	tagNull      = 1
	tagReference = 2
	tagBegin     = 4
	tagEnd       = 6
	tagByte      = 8
	tagInt16     = 9
	tagInt32     = 10
	tagInt64     = 11
	tagRegion    = 12
	tagString    = 13
	tagBlob      = 14
)

// stream reads a file's bytes. After the first fault it yields zeros, so callers check err only at the end.
type stream struct {
	data []byte
	at   int
	err  error
	// regionEnds is the table at the end of the file, and classes holds each type by where it was first described.
	regionEnds []byte
	classes    map[int]class
}

type class struct {
	name                 string
	version, leastReader int32
}

func (s *stream) fail(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("at byte %d, %s", s.at, fmt.Sprintf(format, args...))
	}
}

var zeros [8]byte

func (s *stream) take(n int) []byte {
	if n < 0 || n > len(s.data)-s.at {
		s.fail("it ends too soon")
	}
	if s.err != nil {
		return zeros[:max(0, min(n, len(zeros)))]
	}
	s.at += n
	return s.data[s.at-n : s.at]
}

func (s *stream) byte() byte       { return s.take(1)[0] }
func (s *stream) int32() int32     { return int32(binary.LittleEndian.Uint32(s.take(4))) }
func (s *stream) int64() int64     { return int64(binary.LittleEndian.Uint64(s.take(8))) }
func (s *stream) float32() float32 { return math.Float32frombits(uint32(s.int32())) }

// count reads the length of a list, which must fit in what is left.
func (s *stream) count(leastItemBytes int) int {
	n := int(s.int32())
	if n < 0 || n > (len(s.data)-s.at)/leastItemBytes {
		s.fail("a list claims %d items, and %d bytes are left", n, len(s.data)-s.at)
		return 0
	}
	return n
}

func (s *stream) list(itemBytes int) []byte { return s.take(s.count(itemBytes) * itemBytes) }

// text is not UTF-8: it counts UTF-16 units, and encodes each half of a surrogate pair by itself.
func (s *stream) text() string {
	var units []uint16
	for n := s.int32(); n > 0 && s.err == nil; n-- {
		unit := uint16(s.byte())
		switch {
		case unit >= 0xe0:
			unit = unit<<12 | uint16(s.byte()&0x3f)<<6 | uint16(s.byte()&0x3f)
		case unit >= 0x80:
			unit = unit&0x1f<<6 | uint16(s.byte()&0x3f)
		}
		units = append(units, unit)
	}
	return string(utf16.Decode(units))
}

// compressed reads a signed number of up to five seven-bit groups, the most significant first.
func (s *stream) compressed() int32 {
	b := s.byte()
	n := int32(int8(b<<1) >> 1)
	for groups := 1; b&0x80 != 0; groups++ {
		if groups == 5 {
			s.fail("a number runs on for more than five bytes")
		}
		b = s.byte()
		n = n<<7 | int32(b&0x7f)
	}
	return n
}

func (s *stream) expect(tag byte) {
	if got := s.byte(); got != tag {
		s.fail("tag %d stands where tag %d should", got, tag)
	}
}

// object passes an object's class to body, which reads its fixed fields. A null object is passed over.
func (s *stream) object(body func(class)) {
	switch tag := s.byte(); tag {
	case tagNull:
	case tagReference:
		s.int32()
	case tagBegin:
		if c := s.class(); s.err == nil {
			body(c)
			s.skipOptional()
		}
	default:
		s.fail("tag %d stands where an object should", tag)
	}
}

func (s *stream) class() class {
	at := s.at
	if s.byte() == tagReference {
		c, known := s.classes[int(s.int32())]
		if !known {
			s.fail("an object's type was never described")
		}
		return c
	}
	s.at = at
	s.expect(tagBegin)
	s.expect(tagNull)
	c := class{version: s.int32(), leastReader: s.int32(), name: s.text()}
	s.expect(tagEnd)
	s.classes[at] = c
	return c
}

// skipOptional passes the tagged fields, up to the end of an object.
func (s *stream) skipOptional() {
	for s.err == nil {
		switch tag := s.byte(); tag {
		case tagEnd:
			return
		case tagByte, tagInt16, tagInt32, tagInt64:
			s.take(1 << (tag - tagByte))
		case tagString:
			s.text()
		case tagBlob:
			s.list(1)
		case tagRegion:
			s.skipRegion()
		default:
			s.fail("tag %d stands where a field should", tag)
		}
	}
}

func (s *stream) skipRegion() {
	if index := int(s.int32()); index >= 0 && index < len(s.regionEnds)/4 {
		s.take(int(binary.LittleEndian.Uint32(s.regionEnds[4*index:])) - s.at)
	} else {
		s.fail("a region has no end")
	}
}

// seek moves to an offset that the file gave.
func (s *stream) seek(offset int32) {
	s.at = 0
	s.take(int(offset))
}
