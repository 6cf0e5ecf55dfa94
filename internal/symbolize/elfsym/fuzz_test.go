package elfsym

import (
	"bytes"
	"testing"

	"leaktrace/internal/source/linux/unwind"
)

// Both readers of an image get whatever a traced process has mapped.
func FuzzImage(f *testing.F) {
	f.Add(append([]byte("\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x03\x00\x3e\x00\x01"), make([]byte, 43)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		if symbols, err := Lookup(bytes.NewReader(data), Query{BuildID: "", Offsets: []uint64{1, 0x1000}, Lines: true}); err == nil && len(symbols) != 2 {
			t.Errorf("%d answers for 2 offsets", len(symbols))
		}
		if image, err := unwind.ReadImage(bytes.NewReader(data)); err == nil {
			image.RuleAt(0x1000)
		}
	})
}
