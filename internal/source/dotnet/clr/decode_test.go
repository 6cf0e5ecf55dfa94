package clr

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"leaktrace/event"
)

// ptr is a field as wide as the traced process's pointers.
type ptr uint32

const instance = uint16(9)

func pack(pointerSize int, fields ...any) (b []byte) {
	for _, field := range fields {
		switch f := field.(type) {
		case ptr:
			b = binary.LittleEndian.AppendUint64(b, uint64(f))[:len(b)+pointerSize]
			continue
		case string:
			field = utf16.Encode([]rune(f + "\x00"))
		case int:
			field = int32(f)
		}
		b, _ = binary.Append(b, binary.LittleEndian, field)
	}
	return b
}

type u64 = uint64

// Each layout stops at the last field that the decoder needs, so that every shorter payload is an error.
var layouts = []struct {
	provider Provider
	id       uint16
	version  uint8
	fields   []any
	want     event.Event
}{
	{RuntimeProvider, 1, 2, []any{7, 2, 4, 1}, &event.GC{Phase: event.Start, Number: 7, Generation: 2, Reason: 4, Background: true}},
	{RuntimeProvider, 2, 1, []any{7, 2}, &event.GC{Phase: event.End, Number: 7, Generation: 2}},
	{RuntimeProvider, 4, 1, []any{[]u64{1, 9, 2, 9, 3, 9, 4, 9, 9, 9}, 9, 9, 55}, &HeapStats{Sizes: [5]u64{1, 2, 3, 4}, GCHandles: 55}},
	{RuntimeProvider, 4, 2, []any{[]u64{1, 9, 2, 9, 3, 9, 4, 9, 9, 9}, 9, 9, 55, instance, u64(5)}, &HeapStats{Sizes: [5]u64{1, 2, 3, 4, 5}, GCHandles: 55}},
	{RuntimeProvider, 10, 3, []any{9, 0, instance, u64(100), ptr(3), "T", 0, ptr(4)}, &Allocation{Type: 3, TypeName: event.UTF16("T\x00"), Object: 4, Count: 1, Bytes: 100, Sample: true}},
	{RuntimeProvider, 15, 0, []any{1, instance, u64(3), u64(4), 9, 3, byte(18), "Größe", 1, u64(9)}, &Type{ID: 3, Module: 4, Name: "Größe", Delegate: true, Finalizable: true}},
	{RuntimeProvider, 16, 0, []any{5, 1, instance, ptr(1), byte(2), 2, ptr(3)}, &Roots{Index: 5, Roots: []Root{{Object: 1, ID: 3, Kind: HandleRoot, Weak: true}}}},
	{RuntimeProvider, 17, 0, []any{5, 1, instance, ptr(1), ptr(2), ptr(3)}, &Dependents{Index: 5, Dependents: []Dependent{{1, 2, 3}}}},
	{RuntimeProvider, 18, 0, []any{5, 1, instance, ptr(1), []u64{24, 3, 2}}, &Nodes{Index: 5, Nodes: []Node{{Address: 1, Size: 24, Type: 3, Edges: 2}}}},
	{RuntimeProvider, 19, 0, []any{5, 2, instance, ptr(1), 0, ptr(2), 0}, &Edges{Index: 5, Targets: []event.Address{1, 2}}},
	{RuntimeProvider, 20, 0, []any{ptr(1), ptr(2), 3, u64(72)}, &Allocation{Object: 1, Type: 2, Count: 3, Bytes: 72}},
	{RuntimeProvider, 21, 0, []any{0, 1, instance, ptr(1), u64(8)}, &Survivors{Moves: []Move{{1, 1, 8}}}},
	{RuntimeProvider, 22, 0, []any{0, 1, instance, ptr(1), ptr(2), u64(8)}, &Survivors{Moves: []Move{{1, 2, 8}}}},
	{RuntimeProvider, 23, 0, []any{byte(3), ptr(1), u64(2), u64(4)}, &GenerationRange{Generation: 3, Start: 1, Used: 2, Reserved: 4}},
	{RuntimeProvider, 29, 0, []any{ptr(1), ptr(2)}, &Finalize{Type: 1, Object: 2}},
	{RuntimeProvider, 30, 0, []any{ptr(1), ptr(2), 3}, &SetHandle{ID: 1, Object: 2, Kind: Pinned}},
	{RuntimeProvider, 31, 0, []any{ptr(1)}, &DestroyHandle{ID: 1}},
	{RuntimeProvider, 36, 0, []any{1, instance, []u64{1, 2, 9, 9}, 9, 9, 1}, &Roots{Unindexed: true, Roots: []Root{{Object: 2, ID: 1, Kind: COMRoot}}}},
	{RuntimeProvider, 38, 0, []any{1, u64(9), instance, []u64{9, 2, 9}, 1, "Shared"}, &Statics{Statics: []Static{{2, "Shared", true}}}},
	{RuntimeProvider, 70, 0, []any{ptr(1)}, &Thread{Stage: ThreadCreating, ID: 1}},
	{RuntimeProvider, 85, 0, []any{u64(1), u64(9), 4, 9, 77}, &Thread{Stage: ThreadCreated, ID: 1, OSThread: 77, Pool: true}},
	{RuntimeProvider, 144, 2, []any{[]u64{1, 2, 3}, 4, 5, 9, "N.T", "M", "void ()", instance, u64(6)},
		&Method{Phase: event.End, ID: 1, Module: 2, Start: 3, Size: 4, Token: 5, Dynamic: true, Jitted: true, TypeName: "N.T", Name: "M", ReJIT: 6}},
	{RundownProvider, 144, 1, []any{[]u64{1, 2, 3}, 4, 5, 0, "N.T", "M"}, &Method{Phase: event.Seen, ID: 1, Module: 2, Start: 3, Size: 4, Token: 5, TypeName: "N.T", Name: "M"}},
	{RundownProvider, 150, 0, []any{u64(1), u64(2), byte(0), uint16(2), -2, 7, 0, 30}, &ILMap{Method: 1, ReJIT: 2, IL: []int32{-2, 7}, Native: []int32{0, 30}}},
	{RundownProvider, 154, 2, []any{u64(1), u64(9), 9, 9, "a.dll", "", instance, []byte("\x04\x03\x02\x01\x06\x05\x08\x07\x09\x0a\x0b\x0c\x0d\x0e\x0f\x10"), 1, "a.pdb"},
		&Module{Phase: event.Seen, ID: 1, Assembly: 9, Path: "a.dll", PDBGUID: "01020304-0506-0708-090a-0b0c0d0e0f10", PDBAge: 1, PDBPath: "a.pdb"}},
	{RundownProvider, 187, 0, []any{instance, []uint16{1, 9, 9, 9, 9, 4, 0, 30319, 9}, 9, byte(9), "a.exe"}, &Runtime{Framework: true, Version: "4.0.30319", CommandLine: "a.exe"}},
	// A small object is picked once in 100 KiB on average, so that is about its weight.
	{RuntimeProvider, 303, 0, []any{0, instance, ptr(3), "T", ptr(4), u64(24)}, &Allocation{Type: 3, TypeName: event.UTF16("T\x00"), Object: 4, Count: 1, Bytes: 102412, Sample: true, Size: 24}},
	{FrameworkProvider, 151, 0, []any{u64(5), 1, ""}, &Timer{Fired: true, ID: 5, DueMillis: -1, PeriodMillis: -1}},
}

// decode returns a shallow copy of each event, which lasts until d is used again.
func decode(d *Decoder, r Record) (events []event.Event, err error) {
	err = d.Decode(&r, func(e event.Event) {
		clone := reflect.New(reflect.TypeOf(e).Elem())
		clone.Elem().Set(reflect.ValueOf(e).Elem())
		events = append(events, clone.Interface().(event.Event))
	})
	return events, err
}

func TestLayouts(t *testing.T) {
	header := event.Header{Time: 1, PID: 2, TID: 3, Stack: []event.Address{4}}
	for _, layout := range layouts {
		for _, pointerSize := range []int{4, 8} {
			t.Run(fmt.Sprintf("%T/%d/%d", layout.want, layout.id, pointerSize), func(t *testing.T) {
				payload := pack(pointerSize, layout.fields...)
				*layout.want.Head() = header
				longer := slices.Concat(payload, []byte{1, 2, 3})
				for _, p := range [][]byte{payload, longer} {
					got, err := decode(&Decoder{}, Record{header, layout.provider, layout.id, layout.version, pointerSize, p})
					if diff := cmp.Diff([]event.Event{layout.want}, got); err != nil || diff != "" {
						t.Errorf("%d bytes: error %v, events (-want +got):\n%s", len(p), err, diff)
					}
				}
				for n := range payload {
					if got, err := decode(&Decoder{}, Record{header, layout.provider, layout.id, layout.version, pointerSize, payload[:n]}); err == nil || len(got) > 0 {
						t.Errorf("cut to %d bytes: error %v, events %v", n, err, got)
					}
				}
			})
		}
	}
}

func TestArmedTimers(t *testing.T) {
	for name, c := range map[string]struct {
		payload []byte
		want    []event.Event
	}{
		"current .NET":   {pack(8, u64(5), 1, "", 1, 10, 500), []event.Event{&Timer{ID: 5, DueMillis: 10, PeriodMillis: 500}}},
		".NET Framework": {pack(8, u64(5), 1, "", 1), []event.Event{&Timer{ID: 5, DueMillis: -1, PeriodMillis: -1}}},
		"not a timer":    {pack(8, u64(5), 2, "", 1), nil},
	} {
		got, err := decode(&Decoder{}, Record{Provider: FrameworkProvider, ID: 150, Payload: c.payload})
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, events (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestStartLoggedInTwoVersionsIsOneCollection(t *testing.T) {
	var d Decoder
	for i, step := range []struct {
		pid            event.PID
		version        uint8
		number, events int
	}{{1, 1, 1, 1}, {2, 2, 1, 1}, {1, 2, 1, 0}, {1, 1, 2, 1}, {1, 2, 2, 0}} {
		got, err := decode(&d, Record{event.Header{PID: step.pid}, RuntimeProvider, 1, step.version, 8, pack(8, step.number, 0, 0, 0)})
		if err != nil || len(got) != step.events {
			t.Errorf("step %d: %d events, error %v", i, len(got), err)
		}
	}
}

func TestFrequentEventsAllocateNothing(t *testing.T) {
	for _, layout := range layouts {
		switch layout.want.(type) {
		case *Allocation, *SetHandle, *DestroyHandle, *Finalize, *Type, *Timer, *Nodes, *Edges, *Survivors:
			var d Decoder
			r := &Record{event.Header{}, layout.provider, layout.id, layout.version, 8, pack(8, layout.fields...)}
			if n := testing.AllocsPerRun(10, func() { _ = d.Decode(r, func(event.Event) {}) }); n > 0 {
				t.Errorf("event %d allocates %v times", layout.id, n)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, layout := range layouts {
		f.Add(uint8(layout.provider), layout.id, layout.version, true, pack(8, layout.fields...))
	}
	f.Fuzz(func(t *testing.T, provider uint8, id uint16, version uint8, wide bool, payload []byte) {
		pointerSize := 4
		if wide {
			pointerSize = 8
		}
		if events, _ := decode(&Decoder{}, Record{event.Header{}, Provider(provider), id, version, pointerSize, payload}); len(events) > 1+len(payload) {
			t.Errorf("%d events from %d bytes", len(events), len(payload))
		}
	})
}
