package eventpipe

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"leaktrace/event"
)

// The format is described in microsoft/perfview, src/TraceEvent/EventPipe/NetTraceFormat_v5.md.
const (
	magic      = "Nettrace"
	serializer = "!FastSerialization.1"

	newestVersion      = 5
	newestBlockVersion = 2

	// An object opens with these tags, which begin it, begin its type, and say that the type has no type.
	objectStart  = "\x05\x05\x01"
	tagEndObject = 6
	tagEndStream = 1

	// The runtime writes blocks of 100 KiB.
	maxBlockSize  = 16 << 20
	maxObjectName = 32
)

var le = binary.LittleEndian

var (
	errEndOfStream = errors.New("end of stream")
	errNotNettrace = errors.New("not a nettrace file")
)

// damage is an error in the stream's content, as opposed to a failure to read it.
type damage string

func (d damage) Error() string { return string(d) }

func damagef(format string, args ...any) error { return damage(fmt.Sprintf(format, args...)) }

// objectReader splits a stream into its objects.
type objectReader struct {
	in     *bufio.Reader
	offset atomic.Int64
}

func (o *objectReader) read(into []byte) (int, error) {
	n, err := io.ReadFull(o.in, into)
	o.offset.Add(int64(n))
	return n, err
}

// next returns a few bytes, valid until the following call.
func (o *objectReader) next(n int) ([]byte, error) {
	b, err := o.in.Peek(n)
	o.discard(len(b))
	return b, err
}

func (o *objectReader) discard(n int) {
	n, _ = o.in.Discard(n) // the bytes have been peeked at, so it cannot fail
	o.offset.Add(int64(n))
}

// traceHeader is the stream's first object.
type traceHeader struct {
	start                     time.Time
	startTicks, ticksInSecond int64
	pointerSize               int
	pid                       event.PID
}

func (o *objectReader) preamble() error {
	b, err := o.next(len(magic) + 4 + len(serializer))
	rest, ok := bytes.CutPrefix(b, []byte(magic))
	switch {
	case len(b) > 0 && !ok:
		return errNotNettrace
	case len(rest) >= 8 && le.Uint32(rest) == 0: // from version 6 on, a 0 and the version follow the magic
		return errTooNew(le.Uint32(rest[4:]))
	case err != nil:
		return err
	case string(rest[4:]) != serializer:
		return errNotNettrace
	}
	return nil
}

func errTooNew(version uint32) error {
	return fmt.Errorf("nettrace version %d is newer than the versions that leaktrace reads, 4 and 5: record with `leaktrace record`, or with `dotnet-trace collect`", version)
}

func (o *objectReader) traceHeader() (traceHeader, error) {
	if err := o.preamble(); err != nil {
		return traceHeader{}, err
	}
	name, readerVersion, err := o.objectType()
	switch {
	case err != nil:
		return traceHeader{}, err
	case name != "Trace":
		return traceHeader{}, damagef("the first object is %q, not the trace's header", name)
	case readerVersion > newestVersion:
		return traceHeader{}, errTooNew(readerVersion)
	}
	b, err := o.next(48 + 1)
	if err != nil {
		return traceHeader{}, err
	}
	part := func(i int) int { return int(le.Uint16(b[2*i:])) }
	h := traceHeader{
		start:         time.Date(part(0), time.Month(part(1)), part(3), part(4), part(5), part(6), part(7)*1e6, time.UTC),
		startTicks:    int64(le.Uint64(b[16:])),
		ticksInSecond: int64(le.Uint64(b[24:])),
		pointerSize:   int(le.Uint32(b[32:])),
		pid:           event.PID(le.Uint32(b[36:])),
	}
	if h.ticksInSecond <= 0 || h.pointerSize != 4 && h.pointerSize != 8 {
		return h, damagef("the header gives %d clock ticks a second and pointers of %d bytes", h.ticksInSecond, h.pointerSize)
	}
	return h, nil
}

// objectType reads what precedes an object's body.
func (o *objectReader) objectType() (name string, readerVersion uint32, err error) {
	const fixed = len(objectStart) + 3*4
	b, err := o.in.Peek(fixed)
	if len(b) == 1 && b[0] == tagEndStream {
		o.discard(1)
		return "", 0, errEndOfStream
	}
	if err != nil {
		return "", 0, err
	}
	readerVersion, nameSize := le.Uint32(b[7:]), le.Uint32(b[11:])
	if !bytes.HasPrefix(b, []byte(objectStart)) || nameSize > maxObjectName {
		o.discard(1)
		return "", 0, damage("no block begins here")
	}
	o.discard(fixed)
	if b, err = o.next(int(nameSize) + 1); err != nil {
		return "", 0, err
	}
	return string(b[:nameSize]), readerVersion, nil
}

// block reads the next block into buffer. If the stream ends inside the body, it returns that part with the error.
func (o *objectReader) block(buffer []byte) (name string, body []byte, err error) {
	name, readerVersion, err := o.objectType()
	if err != nil {
		return "", buffer, err
	}
	if readerVersion > newestBlockVersion {
		return "", buffer, damagef("a block has version %d, and the newest known is %d", readerVersion, newestBlockVersion)
	}
	b, err := o.next(4 + int(-o.offset.Load()&3)) // the body is aligned to 4 bytes
	if err != nil {
		return "", buffer, err
	}
	size := le.Uint32(b)
	if size > maxBlockSize {
		return "", buffer, damagef("a block claims %d bytes, and the limit is %d", size, maxBlockSize)
	}
	body = slices.Grow(buffer[:0], int(size)+1)[:size+1]
	if n, err := o.read(body); err != nil {
		return name, body[:n], err
	}
	if body[size] != tagEndObject {
		return "", body, damage("a block does not end where it says")
	}
	return name, body[:size], nil
}

// skipToBlock passes over damage, up to the next thing that looks like a block or to the stream's end.
func (o *objectReader) skipToBlock() {
	signature := []byte(objectStart + "\x02\x00\x00\x00\x02\x00\x00\x00")
	for {
		window, err := o.in.Peek(max(len(signature), o.in.Buffered()))
		if i := bytes.Index(window, signature); i >= 0 {
			o.discard(i)
			return
		}
		if err != nil {
			o.discard(max(0, len(window)-1)) // the last byte may be the end marker
			return
		}
		o.discard(len(window) - len(signature) + 1)
	}
}
