package perf

import (
	"encoding/binary"
	"testing"
)

func encode(kind Kind, fields ...any) []byte {
	data := append(le.AppendUint32(nil, uint32(kind)), 0, 0, 0, 0)
	for _, field := range fields {
		data, _ = binary.Append(data, le, field)
	}
	return data
}

// sample has a chain of two, 4 bytes of data, two registers, and a stack of which half was filled.
var sample = encode(Sample, []uint32{7, 8}, []uint64{99, 2, 0xa, 0xb}, []uint32{4, 0xdd}, []uint64{2, 1, 2, 16, 5, 6, 8})

func TestSample(t *testing.T) {
	var r Record
	err := r.Parse(sample, 16)
	if got := [...]int{int(r.PID), int(r.TID), int(r.Time), len(r.Chain), len(r.Tracepoint), len(r.Registers), len(r.Stack)}; err != nil || got != [...]int{7, 8, 99, 16, 4, 16, 8} {
		t.Errorf("%v, %v", got, err)
	}
	if err := r.Parse(sample[:len(sample)-12], 16); err == nil {
		t.Error("a record that ends within its stack was accepted")
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(sample)
	f.Add(encode(Comm, []uint32{7, 8}, []byte("name\x00\x00\x00\x00"), []uint64{7, 99}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var r Record
		if r.Parse(data, 16) == nil && len(r.Chain)+len(r.Tracepoint)+len(r.Stack)+len(r.Name) > len(data) {
			t.Errorf("more than the record holds: %+v", r)
		}
	})
}
