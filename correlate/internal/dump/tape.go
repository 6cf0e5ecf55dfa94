package dump

import "encoding/binary"

const chunkBytes = 64 << 10

// tape holds numbers as varints, in chunks so that growth copies nothing. A dump
// has to wait whole for its collection to end, and in this form takes a fifth of the room.
type tape struct{ chunks [][]byte }

func (t *tape) write(values ...int64) {
	last := len(t.chunks) - 1
	if last < 0 || len(t.chunks[last])+len(values)*binary.MaxVarintLen64 > chunkBytes {
		t.chunks = append(t.chunks, make([]byte, 0, chunkBytes))
		last++
	}
	chunk := t.chunks[last]
	for _, value := range values {
		chunk = binary.AppendVarint(chunk, value)
	}
	t.chunks[last] = chunk
}

type tapeReader struct {
	chunk []byte
	later [][]byte
}

func (t *tape) reader() *tapeReader { return &tapeReader{later: t.chunks} }

// more must be called before the numbers of each write are read.
func (r *tapeReader) more() bool {
	if len(r.chunk) == 0 && len(r.later) > 0 {
		r.chunk, r.later = r.later[0], r.later[1:]
	}
	return len(r.chunk) > 0
}

func (r *tapeReader) read() int64 {
	value, size := binary.Varint(r.chunk)
	r.chunk = r.chunk[size:]
	return value
}
