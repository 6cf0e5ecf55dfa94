package pdb

import (
	"bytes"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"leaktrace/internal/testkit/symtest"
)

// compressed scripts the MSFZ form of a PDB. Its chunks are tiny, so that streams cross them, and its first stream with content lies outside them.
func compressed(t testing.TB, plain []byte) []byte {
	const headerBytes, chunkBytes, inChunk, zstandard = 80, 100, 1 << 63, 1
	c, err := openContainer(bytes.NewReader(plain), int64(len(plain)))
	encoder, failure := zstd.NewWriter(nil)
	if err != nil || failure != nil {
		t.Fatal(err, failure)
	}
	var body, joined, directory, chunks []byte
	for number := range c.streams {
		var data []byte
		for stream := c.stream(uint16(number)); stream.More(); {
			data = append(data, stream.U8())
		}
		switch {
		case len(data) == 0:
		case body == nil:
			body, directory = data, symtest.Pack(directory, len(data), uint64(headerBytes))
		default:
			joined, directory = append(joined, data...), symtest.Pack(directory, len(data), inChunk|uint64(len(joined)/chunkBytes)<<32|uint64(len(joined)%chunkBytes))
		}
		directory = symtest.Pack(directory, 0)
	}
	for chunk := range slices.Chunk(joined, chunkBytes) {
		packed := encoder.EncodeAll(chunk, nil)
		chunks, body = symtest.Pack(chunks, uint64(headerBytes+len(body)), zstandard, len(packed), len(chunk)), append(body, packed...)
	}
	directoryAt := uint64(headerBytes + len(body))
	return symtest.Pack([]byte(compressedMagic), uint64(0), directoryAt, directoryAt+uint64(len(directory)),
		len(c.streams), 0, len(directory), len(directory), len(chunks)/20, len(chunks), body, directory, chunks)
}

func TestACompressedPDBReadsLikeAPlainOne(t *testing.T) {
	plain, rvas := optimised.Bytes(), []uint32{0x1034, 0x103B, 0x1805}
	got := native(t, compressed(t, plain), rvas...)
	if diff := cmp.Diff(native(t, plain, rvas...), got); diff != "" || len(got[1].Frames) != 3 {
		t.Errorf("%+v\n%s", got, diff)
	}
}

func FuzzMSFZ(f *testing.F) {
	f.Add(compressed(f, optimised.Bytes()))
	f.Fuzz(func(_ *testing.T, data []byte) {
		if file, err := Open(bytes.NewReader(data), int64(len(data))); err == nil {
			_, _ = file.Native([]uint32{0x103B})
		}
	})
}
