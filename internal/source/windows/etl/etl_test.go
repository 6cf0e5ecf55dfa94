package etl

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"slices"
	"testing"

	"leaktrace/event"
	"leaktrace/internal/source/windows/decode"
	"leaktrace/internal/source/windows/wire"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

func TestRecordKindsThatNoSampleHas(t *testing.T) {
	for name, c := range map[string]struct {
		data    []byte
		next    int
		payload string
	}{
		"processor counters": {[]byte{2, 0x81, 17, 0xC0, 33, 0, 32: 'p'}, 40, "p"},
		"instance":           {[]byte{73, 0, 21, 0xC0, 72: 'p'}, 80, "p"},
		"WPP message":        {[]byte{9, 0, 0, 0x90, 8: 0}, 16, ""},
		"unknown kind":       {[]byte{80, 0, 99, 0xC0, 79: 0}, 0, ""},
		"under its header":   {[]byte{2, 0, 2, 0xC0, 8, 0, 79: 0}, 0, ""},
		"past its buffer":    {[]byte{2, 0, 2, 0xC0, 81, 0, 79: 0}, 0, ""},
		"endless items":      {[]byte{88, 0, 19, 0xC0, 1, 84: 1, 87: 0}, 0, ""},
	} {
		var r wire.Record
		if next := parseRecord(c.data, &r); next != c.next || string(r.Payload) != c.payload {
			t.Errorf("%s: next at %d, payload %q", name, next, r.Payload)
		}
	}
}

// In this real recording 646 keys name more than one stack in turn.
func TestEveryRealStackKeyResolves(t *testing.T) {
	archive, err := zip.OpenReader(testenv.Shared(t, "traces/windows/net.4.5.2.x64.etl.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	data, err := fs.ReadFile(archive, "net.4.5.2.x64.etl")
	if err != nil {
		t.Fatal(err)
	}
	recording, err := Open(Input{"real", bytes.NewReader(data), int64(len(data))})
	if err != nil {
		t.Fatal(err)
	}
	pass := &merge{ctx: t.Context(), files: recording.files, losses: ignoreLosses{}}
	ahead := lookahead{main: pass}
	// The plain way: each reference takes the next definition of its key.
	waiting := map[uint64][][]event.Address{}
	var resolved int
	for r := range pass.records() {
		if r.Provider != wire.StackWalk || r.ID == wire.OpStack {
			continue
		}
		if r.ID == wire.OpKeyKernel || r.ID == wire.OpKeyUser {
			key := le.Uint64(r.Payload[16:])
			waiting[key] = append(waiting[key], ahead.CachedStack(event.Address(key), r.ID == wire.OpKeyKernel, r.Ticks))
			continue
		}
		key, kernel, frames := decode.StackDefinition(r, nil)
		for _, got := range waiting[uint64(key)] {
			if resolved++; !slices.Equal(got, frames) {
				t.Fatalf("key %x gave %x, want %x", key, got, frames)
			}
		}
		delete(waiting, uint64(key))
		ahead.Evict(key, kernel, r.Ticks)
	}
	if resolved != 9107 {
		t.Errorf("%d references resolved", resolved)
	}
}

func FuzzRead(f *testing.F) {
	for _, options := range []etlscript.Options{
		{}, {Compressed: true, Stacks: etlscript.Cached}, {Bits32: true, Stacks: etlscript.Delayed}, {Circular: 3},
	} {
		options.BufferSize, options.CPUs, options.NoStartRundown = 512, 2, true
		data, err := os.ReadFile(etlscript.File(f, options, func(s *etlscript.Script) {
			app := s.Running("a", 100, etlscript.Module{PDBPath: "m"})
			s.Volume(`C:`, `D:`)
			app.Main.Close(app.Main.Duplicate(app.Main.Open("Key", app.Stack(1)), app, app.Stack(2)))
			app.Main.Log(etlscript.Record{Provider: etlscript.Runtime, ID: 29, Payload: make([]byte, 18), Stack: app.Stack(3)})
		}))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		recording, err := Open(Input{"fuzz", bytes.NewReader(data), int64(len(data))})
		if err != nil {
			return
		}
		var last event.Time
		err = recording.Read(t.Context(), func(e event.Event) {
			if e.Head().Time < last {
				t.Errorf("%T is out of order", e)
			}
			last = e.Head().Time
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}
