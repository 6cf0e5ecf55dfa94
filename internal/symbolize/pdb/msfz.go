package pdb

import (
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sort"

	"github.com/klauspost/compress/zstd"

	"leaktrace/internal/symbolize/paged"
)

// compressedMagic begins a PDB in the MSFZ container, often named .pdz, which microsoft/pdb-rs specifies.
const compressedMagic = "Microsoft MSFZ Container\r\n\x1aALD\x00\x00"

const (
	// maxChunk is 64 times what writers use. It also bounds the chunks that are kept unpacked.
	maxChunk = 256 << 20
	// maxGrowth bounds the size of all streams, as a multiple of the file's. Real PDBs shrink about tenfold.
	maxGrowth = 1000
)

// chunk is a stretch of the file that unpacks as one.
type chunk struct {
	Offset                   int64
	Method, Packed, Unpacked uint32
}

// piece is a run of a stream's bytes that lies in one chunk, or with none, in the file itself.
type piece struct {
	end, size, offset int64
	chunk             *chunk
}

// joinedStreams reads the streams of an MSFZ file as if they lay unpacked, one after another.
type joinedStreams struct {
	source    io.ReaderAt
	pieces    []piece
	size      int64
	kept      map[*chunk][]byte
	keptBytes int
}

func openCompressed(source io.ReaderAt, size int64) (*container, error) {
	var header struct {
		_                                    [len(compressedMagic)]byte
		Version, Directory, ChunkTable       int64
		Streams, Method, Packed, Unpacked, _ uint32
		ChunkTableSize                       uint32
	}
	err := binary.Read(io.NewSectionReader(source, 0, size), binary.LittleEndian, &header)
	switch {
	case err != nil || int64(header.ChunkTableSize) > size || header.Streams > maxStreams || int64(header.Unpacked) > maxGrowth*size:
		return nil, errors.New("its MSFZ header is damaged")
	case header.Version != 0:
		return nil, fmt.Errorf("MSFZ version %d is newer than this leaktrace reads", header.Version)
	}
	chunks := make([]chunk, int(header.ChunkTableSize)/binary.Size(chunk{}))
	if err := binary.Read(io.NewSectionReader(source, header.ChunkTable, size), binary.LittleEndian, chunks); err != nil {
		return nil, fmt.Errorf("reading its chunks: %w", err)
	}
	j := &joinedStreams{source: source, kept: map[*chunk][]byte{}}
	directory, err := j.unpack(&chunk{header.Directory, header.Method, header.Packed, header.Unpacked})
	if err != nil {
		return nil, err
	}
	spans, err := j.readDirectory(directory, int(header.Streams), chunks, size)
	if err != nil {
		return nil, err
	}
	c := &container{File: paged.NewFile(j, j.size, 12)}
	for _, s := range spans {
		c.unpacked = append(c.unpacked, c.Whole().At(s.start).Take(s.size))
	}
	return c, c.Err()
}

// span is where a stream lies among the joined ones.
type span struct{ start, size int64 }

func (j *joinedStreams) readDirectory(directory []byte, streams int, chunks []chunk, fileSize int64) (spans []span, err error) {
	le := binary.LittleEndian
	for start := int64(0); len(spans) < streams; {
		switch {
		case len(directory) >= 4 && (le.Uint32(directory) == 0 || le.Uint32(directory) == deletedStream):
			spans, directory = append(spans, span{start, j.size - start}), directory[4:]
			// Records are aligned within their stream, so the next one must begin aligned. Any bytes will do as filler.
			j.addFragment(-j.size&3, 0, nil)
			start = j.size
		case len(directory) < 12 || !j.addFragment(int64(le.Uint32(directory)), int64(le.Uint64(directory[4:])), chunks):
			return nil, errors.New("its list of streams is damaged")
		case j.size > maxGrowth*fileSize || int64(len(j.pieces)) > fileSize:
			return nil, fmt.Errorf("it unpacks to over %d times its size", maxGrowth)
		default:
			directory = directory[12:]
		}
	}
	return spans, nil
}

// addFragment takes a location whose top bit says that it names a chunk and a place in that. A fragment may run on into the next chunks.
func (j *joinedStreams) addFragment(size, location int64, chunks []chunk) bool {
	if location >= 0 {
		j.size += size
		j.pieces = append(j.pieces, piece{j.size, size, location, nil})
		return true
	}
	for index, offset := int(location>>32&(1<<31-1)), int64(uint32(location)); size > 0; index, offset = index+1, 0 {
		if index >= len(chunks) || offset > int64(chunks[index].Unpacked) {
			return false
		}
		n := min(size, int64(chunks[index].Unpacked)-offset)
		j.size, size = j.size+n, size-n
		j.pieces = append(j.pieces, piece{j.size, n, offset, &chunks[index]})
	}
	return true
}

func (j *joinedStreams) unpack(c *chunk) ([]byte, error) {
	const stored, zstandard, deflated = 0, 1, 2
	if data, ok := j.kept[c]; ok {
		return data, nil
	}
	if c.Unpacked > maxChunk {
		return nil, fmt.Errorf("a chunk of %d bytes is over the limit of %d", c.Unpacked, maxChunk)
	}
	var from io.Reader = io.NewSectionReader(j.source, c.Offset, int64(c.Packed))
	switch c.Method {
	case stored:
	case zstandard:
		decoder, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxChunk))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		from = decoder
	case deflated:
		from = flate.NewReader(from)
	default:
		return nil, fmt.Errorf("compression %d is unknown", c.Method)
	}
	data, err := io.ReadAll(io.LimitReader(from, int64(c.Unpacked)))
	if len(data) < int(c.Unpacked) {
		return nil, errors.Join(errors.New("a chunk is cut short"), err)
	}
	if j.keptBytes += len(data); j.keptBytes > maxChunk {
		clear(j.kept)
		j.keptBytes = len(data)
	}
	j.kept[c] = data
	return data, nil
}

func (j *joinedStreams) ReadAt(to []byte, at int64) (done int, err error) {
	first := sort.Search(len(j.pieces), func(i int) bool { return j.pieces[i].end > at })
	for _, p := range j.pieces[first:] {
		left := p.end - at - int64(done)
		part, from := to[done:min(int64(len(to)), int64(done)+left)], p.offset+p.size-left
		if p.chunk == nil {
			if _, err := io.ReadFull(io.NewSectionReader(j.source, from, int64(len(part))), part); err != nil {
				return done, err
			}
		} else {
			data, err := j.unpack(p.chunk)
			if err != nil {
				return done, err
			}
			copy(part, data[from:])
		}
		if done += len(part); done == len(to) {
			return done, nil
		}
	}
	return done, io.EOF
}
