package eventpipe

import (
	"encoding/binary"
	"unicode/utf16"

	"leaktrace/internal/source/dotnet/clr"
)

const scriptedPID = 42

// script writes a nettrace of a 32-bit process whose clock ticks every 100 ns. Its only kind of event is DestroyGCHandle.
type script struct {
	bytes []byte
	plain bool
}

// scripted is one event. The handle that it destroys identifies it.
type scripted struct {
	thread          uint64
	sequence, stack uint32
	ticks           int64
	sorted          bool
	handle          uint32
}

func put(b []byte, fields ...any) []byte {
	for _, field := range fields {
		if text, ok := field.(string); ok {
			field = utf16.Encode([]rune(text + "\x00"))
		} else if n, ok := field.(int); ok {
			field = uint32(n)
		}
		b, _ = binary.Append(b, le, field)
	}
	return b
}

func newScript(version int, plain bool) *script {
	s := &script{put([]byte(magic), len(serializer), []byte(serializer)), plain}
	s.begin("Trace", version)
	s.bytes = put(s.bytes, []uint16{2024, 2, 4, 29, 1, 2, 3, 4}, int64(0), int64(1e7), 4, scriptedPID, 2, 0, byte(tagEndObject))
	description := put(nil, 1, clr.RuntimeProvider.String(), 31, "", uint64(2), 0, 4, 0)
	s.block("MetadataBlock", s.row(s.blockHeader(0, 0), 0, scripted{}, scripted{}, description))
	return s
}

func (s *script) begin(name string, version int) {
	s.bytes = put(s.bytes, []byte(objectStart), version, version, len(name), []byte(name), byte(tagEndObject))
}

func (s *script) block(name string, body []byte) {
	s.begin(name, 2)
	s.bytes = put(s.bytes, len(body))
	s.bytes = put(s.bytes, make([]byte, -len(s.bytes)&3), body, byte(tagEndObject))
}

func (s *script) blockHeader(oldest, newest int64) []byte {
	if s.plain {
		return put(nil, uint16(20), uint16(0), oldest, newest)
	}
	return put(nil, uint16(20), uint16(1), oldest, newest)
}

func (s *script) row(b []byte, kind uint32, previous, e scripted, payload []byte) []byte {
	flags := byte(0x8f)
	if e.sorted {
		flags |= 0x40
	}
	if s.plain {
		b = put(b, 76+len(payload), kind|uint32(flags&0x40)<<25, e.sequence, e.thread, e.thread, 0, e.stack, e.ticks, [32]byte{}, len(payload), payload)
		return put(b, make([]byte, -len(b)&3))
	}
	b = append(b, flags)
	for _, n := range []uint64{uint64(kind), uint64(e.sequence - previous.sequence - 1), e.thread, 0, e.thread, uint64(e.stack), uint64(e.ticks - previous.ticks), uint64(len(payload))} {
		b = binary.AppendUvarint(b, n)
	}
	return append(b, payload...)
}

func (s *script) events(events ...scripted) *script {
	oldest, newest := events[0].ticks, events[0].ticks
	for _, e := range events {
		oldest, newest = min(oldest, e.ticks), max(newest, e.ticks)
	}
	body, previous := s.blockHeader(oldest, newest), scripted{}
	for _, e := range events {
		body, previous = s.row(body, 1, previous, e, put(nil, e.handle, uint16(0))), e
	}
	s.block("EventBlock", body)
	return s
}

func (s *script) stack(id int, frames ...uint32) *script {
	s.block("StackBlock", put(nil, id, 1, 4*len(frames), frames))
	return s
}

func (s *script) sequencePoint(thread uint64, sequence int) *script {
	s.block("SPBlock", put(nil, int64(0), 1, thread, sequence))
	return s
}

func (s *script) end() []byte { return append(s.bytes, tagEndStream) }
