package eventpipe

import "encoding/binary"

// row is the header of one event in an event block or a metadata block.
type row struct {
	metadata, sequence, stack uint32
	size                      uint32
	thread, captureThread     uint64
	ticks                     int64
	// sorted promises that nothing later in the stream is older.
	sorted bool
	// offset is where the payload lies in the block.
	offset int
}

// rowReader walks one block. A compressed row gives only what differs from the one before.
type rowReader struct {
	row
	body           []byte
	at             int
	compressed     bool
	oldest, newest int64
	err            error
}

func newRowReader(body []byte) rowReader {
	const headerSize = 20
	if len(body) < headerSize || le.Uint16(body) < headerSize {
		return rowReader{err: damage("a block's header is cut short")}
	}
	return rowReader{
		body: body, at: int(le.Uint16(body)), compressed: le.Uint16(body[2:])&1 != 0,
		oldest: int64(le.Uint64(body[4:])), newest: int64(le.Uint64(body[12:])),
	}
}

func (r *rowReader) payload() []byte { return r.body[r.offset : r.offset+int(r.size)] }

// next moves to the following row. At the end, err says whether the block was whole.
func (r *rowReader) next() bool {
	if r.at >= len(r.body) {
		return false
	}
	if r.compressed {
		r.compressedHeader()
	} else {
		r.plainHeader()
	}
	if int64(r.at)+int64(r.size) > int64(len(r.body)) {
		r.err = damage("an event runs past the end of its block")
		return false
	}
	r.offset = r.at
	r.at += int(r.size)
	if !r.compressed {
		r.at += -r.at & 3
	}
	return true
}

func (r *rowReader) compressedHeader() {
	const (
		hasMetadata = 1 << iota
		hasSequence
		hasThread
		hasStack
		hasActivity
		hasRelatedActivity
		isSorted
		hasSize
	)
	flags := r.body[r.at]
	r.at++
	if flags&hasMetadata != 0 {
		r.metadata = uint32(r.varint())
	}
	if flags&hasSequence != 0 {
		r.sequence += uint32(r.varint())
		r.captureThread = r.varint()
		r.varint() // processor
	}
	if r.metadata != 0 {
		r.sequence++
	}
	if flags&hasThread != 0 {
		r.thread = r.varint()
	}
	if flags&hasStack != 0 {
		r.stack = uint32(r.varint())
	}
	r.ticks += int64(r.varint())
	if flags&hasActivity != 0 {
		r.at += 16
	}
	if flags&hasRelatedActivity != 0 {
		r.at += 16
	}
	r.sorted = flags&isSorted != 0
	if flags&hasSize != 0 {
		r.size = uint32(r.varint())
	}
}

// varint leaves at beyond the body if the number is cut short or too long.
func (r *rowReader) varint() uint64 {
	var value uint64
	for at, shift := r.at, 0; at < len(r.body) && shift < 7*binary.MaxVarintLen64; at, shift = at+1, shift+7 {
		b := r.body[at]
		value |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			r.at = at + 1
			return value
		}
	}
	r.at = len(r.body) + 1
	return 0
}

func (r *rowReader) plainHeader() {
	const size, sortedBit = 80, 1 << 31
	b := r.body[r.at:]
	if r.at += size; len(b) < size {
		return
	}
	id := le.Uint32(b[4:])
	r.row = row{
		metadata: id &^ sortedBit, sorted: id&sortedBit != 0, sequence: le.Uint32(b[8:]),
		thread: le.Uint64(b[12:]), captureThread: le.Uint64(b[20:]),
		stack: le.Uint32(b[32:]), ticks: int64(le.Uint64(b[36:])), size: le.Uint32(b[76:]),
	}
}
