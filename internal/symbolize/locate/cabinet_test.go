package locate

import (
	"bytes"
	"compress/flate"
	"io"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/testkit/symtest"
)

// cabinet scripts one file, stored with method 0 or packed with method 1.
func cabinet(data []byte, method uint16) []byte {
	const headerBytes, folderBytes = 36, 8
	var blocks, history []byte
	var count uint16
	for block := range slices.Chunk(data, 1<<15) {
		packed := bytes.NewBuffer(block)
		if method == 1 {
			packed = bytes.NewBufferString("CK")
			w, _ := flate.NewWriterDict(packed, flate.BestCompression, history)
			_, _ = w.Write(block)
			_ = w.Close()
		}
		blocks, history, count = append(blocks, symtest.Pack(0, uint16(packed.Len()), uint16(len(block)), packed.Bytes())...), block, count+1
	}
	file := symtest.Pack(len(data), 0, [4]uint16{}, "a.pdb")
	start := headerBytes + folderBytes + len(file)
	return symtest.Pack([]byte(cabinetMagic), 0, start+len(blocks), 0, headerBytes+folderBytes, 0, []uint16{0x103, 1, 1, 0, 0, 0}, start, count, method, file, blocks)
}

func TestCabinets(t *testing.T) {
	data := []byte(strings.Repeat("blocks refer to the ones before them. ", 3000))
	for method := range uint16(2) {
		var out bytes.Buffer
		if err := expand(&out, bytes.NewReader(cabinet(data, method))); err != nil || !bytes.Equal(out.Bytes(), data) {
			t.Errorf("method %d: %d bytes, %v", method, out.Len(), err)
		}
	}
	for want, file := range map[string][]byte{"LZX": cabinet(data, 0x1503), "cut short": cabinet(data, 1)[:200]} {
		if err := expand(io.Discard, bytes.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzCabinet(f *testing.F) {
	f.Add(cabinet([]byte(content), 0))
	f.Add(cabinet(bytes.Repeat([]byte(content), 4000), 1))
	f.Fuzz(func(_ *testing.T, data []byte) { _ = expand(io.Discard, bytes.NewReader(data)) })
}
