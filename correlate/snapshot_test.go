package correlate_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

// dumpRows is what a stream of events leaves in the heap's tables.
type dumpRows struct {
	snapshots  []table.Snapshot
	objects    []table.HeapObject
	references [][2]int64
	roots      []table.HeapRoot
	forced     []int32
}

// A time.Duration among the steps lets time pass; each event takes a millisecond.
func assemble(steps ...[]any) *dumpRows {
	rows := new(dumpRows)
	c := correlate.New(func(row correlate.Row) {
		switch row := row.(type) {
		case *table.Snapshot:
			rows.snapshots = append(rows.snapshots, *row)
		case *table.HeapObject:
			rows.objects = append(rows.objects, *row)
		case *table.HeapReference:
			rows.references = append(rows.references, [2]int64{row.From, row.To})
		case *table.HeapRoot:
			rows.roots = append(rows.roots, *row)
		case *table.GC:
			if row.Snapshot {
				rows.forced = append(rows.forced, row.Number)
			}
		}
	}, correlate.Options{})
	var now time.Duration
	for _, step := range slices.Concat(steps...) {
		if e, ok := step.(event.Event); ok {
			now += time.Millisecond
			e.Head().Time, e.Head().PID, e.Head().TID = event.Time(now), 7, 7
			c.Consume(e)
		} else {
			now += step.(time.Duration)
		}
	}
	c.Finish()
	return rows
}

func fullGC(number uint32, during ...any) []any {
	return slices.Concat([]any{&event.GC{Phase: event.Start, Number: number, Generation: 2, Reason: 1}}, during, []any{&event.GC{Phase: event.End, Number: number}})
}

// threeObjects is a dump in which 0x100 refers to 0x200, that to 0x90 and 0x100, and 0x90 to 0x200.
func threeObjects() []any {
	return []any{
		&clr.Nodes{Nodes: []clr.Node{{Address: 0x100, Size: 24, Type: 1, Edges: 1}}},
		&clr.Edges{Targets: []event.Address{0x200, 0x90}},
		&clr.Nodes{Index: 1, Nodes: []clr.Node{{Address: 0x200, Size: 32, Type: 2, Edges: 2}}},
		&clr.Edges{Index: 1, Targets: []event.Address{0x100}},
		&clr.Nodes{Index: 2, Nodes: []clr.Node{{Address: 0x90, Size: 40, Type: 1, Edges: 1}}},
		&clr.Edges{Index: 2, Targets: []event.Address{0x200}},
		&clr.Roots{Roots: []clr.Root{{Object: 0x100, ID: 0x8, Kind: clr.HandleRoot, Pinning: true}, {Kind: clr.StackRoot}}},
	}
}

func TestADumpBecomesRows(t *testing.T) {
	rows := assemble([]any{&clr.SetHandle{ID: 0x8, Object: 0x100, Kind: clr.Pinned}}, fullGC(1), fullGC(2, slices.Concat(
		[]any{&clr.GenerationRange{Generation: 0, Start: 0x100, Used: 0x500}, &clr.Statics{Statics: []clr.Static{{Object: 0x200, Field: "Shared"}}}},
		threeObjects(),
		[]any{
			&clr.Roots{Unindexed: true, Roots: []clr.Root{{Object: 0x90, Kind: clr.COMRoot, Weak: true}}},
			&clr.Dependents{Dependents: []clr.Dependent{{Key: 0x100, Value: 0x90, ID: 0x10}}},
			&clr.GenerationRange{Generation: 3, Start: 0x200, Used: 32}, &clr.GenerationRange{Generation: 1, Start: 0x100, Used: 0x100},
		})...))
	in := table.InSnapshot{Process: 1, Snapshot: 1}
	want := &dumpRows{
		snapshots: []table.Snapshot{{
			At: table.At{Nanos: 4e6}, Owner: table.Owner{Process: 1, PID: 7}, Snapshot: 1, GC: 2, PauseNanos: 14e6,
			Objects: 3, References: 5, Bytes: 96, Allocated: 0x500, Complete: true,
		}},
		objects: []table.HeapObject{
			{InSnapshot: in, Address: 0x100, TypeID: 1, Size: 24, Generation: 1, FirstSnapshot: 1},
			{InSnapshot: in, Address: 0x200, TypeID: 2, Size: 32, Generation: 3, FirstSnapshot: 1},
			{InSnapshot: in, Address: 0x90, TypeID: 1, Size: 40, Generation: -1, FirstSnapshot: 1},
		},
		references: [][2]int64{{0x100, 0x200}, {0x200, 0x90}, {0x200, 0x100}, {0x90, 0x200}, {0x100, 0x90}},
		roots: []table.HeapRoot{
			{InSnapshot: in, Address: 0x200, Kind: "static", Name: "Shared"},
			{InSnapshot: in, Address: 0x100, Kind: "pinned", Handle: 0x8, HandleID: 1},
			{InSnapshot: in, Address: 0x90, Kind: "weak"},
			{InSnapshot: in, Address: 0x90, Kind: "dependent", Handle: 0x10, Key: 0x100},
		},
		forced: []int32{2},
	}
	if diff := cmp.Diff(want, rows, cmp.AllowUnexported(dumpRows{})); diff != "" {
		t.Error(diff)
	}
}

func TestAnyMissingPieceMakesASnapshotIncompleteAndInventsNoReference(t *testing.T) {
	whole := assemble(fullGC(1, threeObjects()...))
	streams := [][]any{fullGC(1, append(threeObjects(), &event.Loss{Cause: event.Dropped, Events: 1})...)}
	for i := range len(threeObjects()) + 2 {
		streams = append(streams, slices.Delete(fullGC(1, threeObjects()...), i, i+1))
	}
	for i, stream := range streams {
		rows := assemble(stream)
		if len(rows.snapshots) != 1 || rows.snapshots[0].Complete || rows.snapshots[0].Objects != int64(len(rows.objects)) {
			t.Errorf("stream %d: %+v with %d objects", i, rows.snapshots, len(rows.objects))
		}
		for _, r := range rows.references {
			if !slices.Contains(whole.references, r) {
				t.Errorf("stream %d: false reference %x", i, r)
			}
		}
	}
}

func TestTheSecondDumpOfOneRequestIsFolded(t *testing.T) {
	dump := func(number uint32) []any { return fullGC(number, threeObjects()...) }
	on := func(version string) []any { return []any{&clr.Runtime{Version: version, Framework: version[0] == '4'}} }
	larger := fullGC(2, append(threeObjects(), &clr.Nodes{Index: 3, Nodes: []clr.Node{{Address: 0x300}}})...)
	for name, c := range map[string]struct {
		steps  [][]any
		pauses []int64
	}{
		".NET 8, two requests":        {[][]any{on("8.0.15"), dump(1), larger, dump(3), dump(4)}, []int64{17e6, 16e6}},
		".NET 8, far apart":           {[][]any{on("8.0.15"), dump(1), {2 * time.Second}, dump(2)}, []int64{8e6, 8e6}},
		".NET 8, the first damaged":   {[][]any{on("8.0.15"), fullGC(1, threeObjects()[1:]...), dump(2)}, []int64{7e6, 8e6}},
		".NET 9":                      {[][]any{on("9.0.4"), dump(1), dump(2)}, []int64{16e6}},
		".NET 10":                     {[][]any{on("10.0.12"), dump(1), dump(2)}, []int64{8e6, 8e6}},
		".NET Framework":              {[][]any{on("4.0.30319"), dump(1), dump(2)}, []int64{8e6, 8e6}},
		"unknown runtime, a copy":     {[][]any{dump(1), dump(2)}, []int64{16e6}},
		"unknown runtime, more in it": {[][]any{dump(1), larger}, []int64{8e6, 9e6}},
	} {
		rows := assemble(c.steps...)
		var pauses []int64
		objects := 0
		for _, s := range rows.snapshots {
			pauses, objects = append(pauses, s.PauseNanos), objects+int(s.Objects)
		}
		if !slices.Equal(pauses, c.pauses) || objects != len(rows.objects) || len(rows.forced) < 2 {
			t.Errorf("%s: pauses %v, %d objects in %d rows, forced collections %v", name, pauses, objects, len(rows.objects), rows.forced)
		}
	}
}

func TestObjectsAreFollowedFromAllocationThroughSnapshots(t *testing.T) {
	// 0x100 stays, 0x90 moves to 0x200, and the old 0x200 dies; a new object takes 0x90.
	moves := func() any {
		return &clr.Survivors{Moves: []clr.Move{{Old: 0x100, New: 0x100, Length: 24}, {Old: 0x90, New: 0x200, Length: 40}}}
	}
	first := func() []any {
		return append([]any{&clr.Allocation{Header: event.Header{Stack: []event.Address{1}}, Type: 1, Object: 0x700, Count: 1}},
			fullGC(1, append([]any{&clr.Survivors{Moves: []clr.Move{{Old: 0x700, New: 0x100, Length: 24}}}}, threeObjects()...)...)...)
	}
	for name, c := range map[string]struct {
		before, during []any
		want           [][2]int64
	}{
		"followed":    {nil, []any{moves()}, [][2]int64{{1, 1}, {0, 1}, {0, 2}}},
		"no moves":    {nil, nil, [][2]int64{{0, 0}, {0, 0}, {0, 0}}},
		"events lost": {[]any{&event.Loss{Cause: event.Dropped, Events: 1}}, []any{moves()}, [][2]int64{{1, 0}, {0, 0}, {0, 0}}},
	} {
		var got [][2]int64
		for _, o := range assemble(first(), append(c.before, time.Minute), fullGC(2, append(c.during, threeObjects()...)...)).objects[3:] {
			got = append(got, [2]int64{int64(o.Stack), int64(o.FirstSnapshot)})
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: stacks and first snapshots are %v, want %v", name, got, c.want)
		}
	}
}
