package decode

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
)

// millisecondClock makes a tick a millisecond, so that StackWait is 1,000 of them.
var millisecondClock = wire.Clock{Frequency: 1000}

func unhex(s string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

func wide(s string) (b []byte) {
	for _, c := range s {
		b = binary.LittleEndian.AppendUint16(b, uint16(c))
	}
	return b
}

func record(provider wire.Provider, id uint16, version uint8, payload ...[]byte) *wire.Record {
	return &wire.Record{Provider: provider, ID: id, Version: version, PointerSize: 8, PID: 20648, Payload: slices.Concat(payload...)}
}

// realHandleRecords hold payloads from 64-bit Windows, as quoted in Siemens-Healthineers/ETWAnalyzer.
var realHandleRecords = []*wire.Record{
	record(wire.Object, 37, 2, unhex("0800 0000"), wide("Thread\x00")),
	record(wire.Object, 32, 2, unhex("60cde8ae83c2ffff 783a0000 1000 0000")),
	record(wire.Object, 33, 2, unhex("e033c59481c2ffff a0070000 1000 0000")),
	record(wire.Object, 34, 3, unhex("603eeaae83c2ffff 48560000 dc1d0080 04000000 1000 a8500000")),
	record(wire.Object, 39, 2, unhex("a0092e860c81ffff 04000000 44000080 1300"), wide("\\KernelObjects\\HighMemoryCondition\x00")),
}

func TestRealHandlePayloads(t *testing.T) {
	var got []event.Handle
	d := New(func(e event.Event) {
		h := *e.(*event.Handle)
		h.Name = slices.Clone(h.Name)
		got = append(got, h)
	}, Options{Clock: millisecondClock})
	d.SetTypeName(16, "Event")
	for _, r := range realHandleRecords {
		d.Decode(r)
	}
	want := []event.Handle{
		{Phase: event.Start, Owner: 20648, Value: 0x3A78, Object: 0xFFFFC283AEE8CD60, Type: "Event"},
		{Phase: event.End, Owner: 20648, Value: 0x7A0, Object: 0xFFFFC28194C533E0, Type: "Event"},
		{
			Phase: event.Start, Owner: 4, Value: 0x80001DDC, Object: 0xFFFFC283AEEA3E60, Type: "Event",
			Duplicate: true, Source: 20648, SourceValue: 0x5648,
		},
		{
			Phase: event.Seen, Owner: 4, Value: 0x80000044, Object: 0xFFFF810C862E09A0, Type: "Type19",
			Name: wide(`\KernelObjects\HighMemoryCondition`),
		},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(event.Header{})); diff != "" {
		t.Error(diff)
	}
	if name := d.typeName(8); name != "Thread" {
		t.Errorf("type 8 is %q", name)
	}
}

func TestProcessVersions(t *testing.T) {
	ids, directory, flags := unhex("1122334455667788 64000000 04000000 01000000 05000000"), make([]byte, 8), make([]byte, 4)
	user := unhex("10203040ffffffff 0000000000000000 0102000000000005 20000000 20020000")
	names := slices.Concat([]byte("a.exe\x00"), wide("a -x\x00"))
	for _, r := range []*wire.Record{
		record(wire.Process, wire.OpEnd, 2, ids, user, names),
		record(wire.Process, wire.OpEnd, 3, ids, directory, user, names),
		record(wire.Process, wire.OpEnd, 4, ids, directory, flags, make([]byte, 4), names, wide("\x00\x00")),
		record(wire.Process, wire.OpDefunct, 5, ids, directory, flags, user, names, wide("\x00\x00"), make([]byte, 8)),
	} {
		var got event.Process
		New(func(e event.Event) { got = *e.(*event.Process) }, Options{Clock: millisecondClock}).Decode(r)
		want := event.Process{Phase: event.End, ID: 100, Parent: 4, Object: 0x8877665544332211, Name: "a.exe", CommandLine: "a -x", ExitStatus: 5}
		if r.ID == wire.OpDefunct {
			want.Phase, want.Defunct = event.Seen, true
		}
		if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(event.Header{})); diff != "" {
			t.Errorf("version %d: %s", r.Version, diff)
		}
	}
}

func TestIdentifyIsAskedOnlyWhenTheTraceHasNoIdentity(t *testing.T) {
	var got []string
	d := New(func(e event.Event) { got = append(got, e.(*event.Module).PDBPath) },
		Options{Clock: millisecondClock, Identify: func(m *event.Module) { m.PDBPath = m.Path + ".pdb" }})
	d.Decode(record(wire.Process, wire.OpImageLoad, 3, []byte{1, 55: 0}, wide("live")))
	d.Decode(record(wire.Image, wire.OpRundownEnd, 3, []byte{2, 55: 0}, wide("merged")))
	d.Decode(record(wire.ImageIdentity, wire.OpImagePDB, 2, []byte{2, 31: 0}, []byte("from the trace")))
	d.Flush()
	if want := []string{"live.pdb", "from the trace"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestIdentitiesWithoutImagesDoNotPileUp(t *testing.T) {
	var got string
	d := New(func(e event.Event) { got = e.(*event.Module).PDBPath }, Options{Clock: millisecondClock})
	for at := range wire.Ticks(maxIdentities - 1) {
		d.Decode(on(record(wire.ImageIdentity, wire.OpImageID, 2, make([]byte, 24)), at, 0))
	}
	d.Decode(on(record(wire.ImageIdentity, wire.OpImagePDB, 2, make([]byte, 32), []byte("kept")), maxIdentities, 0))
	d.Decode(on(record(wire.ImageIdentity, wire.OpImageID, 2, make([]byte, 24)), maxIdentities, 0))
	d.Decode(on(record(wire.Image, wire.OpRundownEnd, 3, make([]byte, 56)), maxIdentities, 0))
	d.Flush()
	if got != "kept" || len(d.identities) > 0 {
		t.Errorf("got %q, with %d identities left", got, len(d.identities))
	}
}

func TestShortPayloadsAreSummedAsDamage(t *testing.T) {
	var got []int64
	d := New(func(e event.Event) {
		if loss := e.(*event.Loss); loss.Cause == event.Damaged {
			got = append(got, loss.Events)
		}
	}, Options{Clock: millisecondClock})
	for range 100 {
		d.Decode(record(wire.Object, wire.OpCreateHandle, 2, make([]byte, 13)))
	}
	d.Flush()
	if !slices.Equal(got, []int64{1, 99}) {
		t.Errorf("got %v", got)
	}
}

func TestLossRecordsCountOnlyWhenNoTotalDoes(t *testing.T) {
	for counted, want := range map[bool]int64{false: 1, true: 0} {
		var got []event.Loss
		d := New(func(e event.Event) { got = append(got, *e.(*event.Loss)) }, Options{Clock: millisecondClock, LossCounted: counted})
		d.Decode(record(wire.Lost, wire.OpEventsLost, 2))
		d.Decode(record(wire.Lost, wire.OpEventsLost+1, 2))
		if len(got) != 2 || got[0].Cause != event.Dropped || got[0].Events != want || got[1].Buffers != want {
			t.Errorf("counted %v: %+v", counted, got)
		}
	}
}

// FuzzDecode reads its input as records: provider, id, version, thread, step in time, length and payload.
func FuzzDecode(f *testing.F) {
	var seed []byte
	for _, r := range append(realHandleRecords, open(1, 4), stack(1, 1, 4, kernelHalf...), stack(1, 1, 4, 7), finalize(1, 4), clrStack(1, 4, 1, 2)) {
		seed = append(append(seed, byte(r.Provider), byte(r.ID), r.Version, byte(r.TID), 0, byte(len(r.Payload))), r.Payload...)
	}
	f.Add(seed)
	for provider := range byte(wire.Framework + 1) {
		f.Add(append([]byte{provider, 1, 3, 4, 1, 100}, make([]byte, 100)...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var last event.Time
		d := New(func(e event.Event) {
			if e.Head().Time < last {
				t.Fatalf("%T is out of order", e)
			}
			last = e.Head().Time
		}, Options{Clock: millisecondClock})
		for ticks := wire.Ticks(1); len(data) >= 6; {
			ticks += wire.Ticks(int8(data[4]))
			end := min(len(data), 6+int(data[5]))
			d.Decode(&wire.Record{
				Ticks: ticks, Provider: wire.Provider(data[0]) % (wire.Framework + 1), ID: uint16(data[1]), Version: data[2] & 7,
				PointerSize: 8 >> (data[2] >> 7), TID: uint32(data[3]), Payload: data[6:end],
			})
			data = data[end:]
		}
		d.Flush()
	})
}
