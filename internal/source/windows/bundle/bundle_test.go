package bundle

import (
	"bytes"
	"testing"

	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
)

// saved has one Win32k event of process 8, and one of a bystander.
func saved(t testing.TB) []byte {
	var b Bundle
	tap := b.Tap(wire.Clock{Frequency: 1e7}, event.Info{Host: "private"}, nil, func(*wire.Record) {})
	for _, pid := range []uint32{8, 12} {
		tap(&wire.Record{Provider: wire.Win32k, ID: wire.IDCreateGDI, PointerSize: 8, PID: pid, Payload: make([]byte, 20)})
	}
	var file bytes.Buffer
	if err := b.Save(&file, 8); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestABundleHoldsOnlyItsProcess(t *testing.T) {
	file := saved(t)
	b, err := Parse(bytes.NewReader(file))
	if err != nil || !IsBundle(file) || bytes.Contains(file, []byte("private")) {
		t.Fatalf("%v: %s", err, file)
	}
	var pids []event.PID
	if err := b.Read(t.Context(), func(e event.Event) { pids = append(pids, e.Head().PID) }); err != nil || len(pids) != 1 || pids[0] != 8 {
		t.Errorf("got events of %v, and %v", pids, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(saved(f))
	f.Fuzz(func(t *testing.T, file []byte) {
		if b, err := Parse(bytes.NewReader(file)); err == nil {
			if err := b.Read(t.Context(), func(event.Event) {}); err != nil {
				t.Error(err)
			}
		}
	})
}
