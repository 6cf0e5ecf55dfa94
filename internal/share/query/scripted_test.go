package query

import (
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// hostile is a name that tries to act on a page, a spreadsheet, a terminal and SQL.
const hostile = "=1+1'); DROP TABLE handles; --\"<b>\x1b[2J\u009b\u202e\n.shell é"

func at(seconds int64) table.At { return table.At{Nanos: seconds * int64(time.Second)} }

// scriptedRows tell of orders.exe, which leaks the given number of events, and of a later process
// with the same pid. Every trace made of them has the same keys, so a join that omits trace_id shows.
func scriptedRows(leaked int64) []trace.Row {
	orders, later := table.Owner{Process: 1, PID: 40}, table.Owner{Process: 2, PID: 40}
	handle := func(second int64, op, kind string, id table.HandleID, stack table.StackID, closedBy string) trace.Row {
		return &table.HandleEvent{At: at(second), Owner: orders, Op: op, Resource: resource.Handle.Name, Type: kind,
			HandleID: id, Handle: 4, Object: -16, ActorPID: 40, TID: 7, Stack: stack, ClosedBy: closedBy}
	}
	count := func(second int64, resource, kind string, stack table.StackID, c table.StackCount) trace.Row {
		c.At, c.Interval = at(second), int32(second)
		c.Group = table.Group{Owner: orders, Resource: resource, Type: kind, Stack: stack, Attribution: table.FromEvent}
		return &c
	}
	object := func(snapshot int32, typeID, size int64) trace.Row {
		return &table.HeapObject{InSnapshot: table.InSnapshot{Process: 1, Snapshot: snapshot}, TypeID: typeID, Size: size}
	}
	return []trace.Row{
		&table.Process{At: at(0), Owner: orders, Op: table.OpStart, Name: "orders.exe", Target: true},
		&table.Process{At: at(8), Owner: orders, Op: table.OpEnd, Target: true},
		&table.Process{At: at(9), Owner: later, Op: table.OpStart, Name: "later.exe", Target: true},

		handle(1, table.OpCreate, "File", 1, 1, ""), handle(2, table.OpClose, "File", 1, 3, table.ByCode),
		handle(3, table.OpCreate, "File", 2, 3, ""), handle(8, table.OpClose, "File", 2, 0, table.ByExit),
		handle(4, table.OpCreate, "Key", 3, 4, ""),
		handle(5, table.OpClose, "Event", 4, 0, table.ByFinalizer),
		&table.ObjectName{HandleID: 1, Name: hostile},
		&table.ObjectName{HandleID: 2, Name: `\Device\Afd\Endpoint`},
		&table.Unclosed{Group: table.Group{Owner: orders}, HandleID: 2, Name: `\Device\Afd\Endpoint`},

		// These have no handle events, as under --keep survivors.
		count(1, resource.Handle.Name, "Event", 1, table.StackCount{Opened: 10, ClosedCode: 4, Open: 6}),
		count(1, resource.Handle.Name, "Event", 2, table.StackCount{Opened: leaked, Open: leaked}),
		count(3, resource.Handle.Name, "Event", 1, table.StackCount{Opened: 3, ClosedFinalizer: 6, Open: 3}),
		count(6, resource.Handle.Name, "Event", 1, table.StackCount{ClosedFinalizer: 1, ClosedOther: 1, ClosedLost: 1}),
		count(8, resource.Handle.Name, "Event", 2, table.StackCount{ClosedExit: leaked, Open: leaked}),
		count(1, resource.Thread.Name, "Thread", 3, table.StackCount{Opened: 5, ClosedCode: 2, Open: 3}),
		&table.StackCount{Group: table.Group{Owner: orders, Resource: resource.Handle.Name, Type: "Event", Attribution: table.FromBefore}, ClosedCode: 150},

		&table.GC{At: at(2), Owner: orders, Number: 1}, &table.GC{At: at(4), Owner: orders, Number: 2},
		&table.GC{At: at(5), Owner: orders, Number: 3, Generation: 2},
		&table.Finalization{At: at(4), Owner: orders, Type: "SafeFileHandle", Stack: 3, GC: 2, Count: 9},

		&table.ManagedType{Owner: orders, TypeID: 1, Name: "Page"}, &table.ManagedType{Owner: orders, TypeID: 1, Name: "Page"},
		&table.ManagedType{Owner: later, TypeID: 1, Name: "Other"}, &table.ManagedType{Owner: orders, TypeID: 2, Name: "Cache"},
		&table.Snapshot{At: at(2), Owner: orders, Snapshot: 1, Complete: true}, object(1, 2, 50),
		&table.Snapshot{At: at(4), Owner: orders, Snapshot: 2, Complete: true}, object(2, 2, 50), object(2, 1, 24), object(2, 1, 24),
		&table.Snapshot{At: at(5), Owner: orders, Snapshot: 3}, object(3, 2, 999),
		&table.Mark{At: at(1), Name: hostile},
	}
}

var scriptedFrames = []*table.Frame{
	{Stack: 1, Depth: 0, Module: "ntdll.dll", Offset: 0x10},
	{Stack: 1, Depth: 1, Module: "orders.exe", Function: "new_event", File: "orders.c", Line: 9, Own: true},
	{Stack: 1, Depth: 2, Module: "orders.exe", Function: "await_reply", Own: true},
	{Stack: 2, Depth: 0, Module: "orders.exe", Function: "new_event", File: "orders.c", Line: 9, Own: true},
	{Stack: 2, Depth: 1, Module: "ucrtbase.dll", Function: "qsort"},
	{Stack: 2, Depth: 2, Module: "orders.exe", Function: "begin_session", Own: true},
	{Stack: 3, Depth: 0, Module: "orders.exe", Offset: 0x1a2b, Own: true},
	{Stack: 4, Depth: 0, Address: -16},
}

// writeScripted stores a finished trace, derived tables included.
func writeScripted(t *testing.T, dir, id, host string, leaked int64) string {
	t.Helper()
	m := trace.Manifest{ID: id, Host: host, Source: "etl", Complete: true,
		Start: time.Date(2026, 3, 1, 14, 0, 0, 123456789, time.FixedZone("", 2*60*60))}
	w, err := trace.Create(dir, m)
	check(t, err)
	for _, row := range scriptedRows(leaked) {
		w.Append(row)
	}
	check(t, w.Close(m))
	r, err := trace.Open(dir)
	check(t, err)
	finding := func(verdict, site string, outstanding int64) *table.Finding {
		return &table.Finding{ID: site, Verdict: verdict, Resource: "handle", Type: "Event", ProcessName: "orders.exe", Host: host, Site: site,
			Outstanding: outstanding, Stacks: []int64{1, 2}, Outlook: table.Outlook{Micros: m.Start.UnixMicro()}}
	}
	findings := []*table.Finding{finding("leak", "orders.exe!new_event", leaked), finding("plateau", "orders.exe!grow_pool", 64)}
	if host == "web-2" {
		findings = append(findings, finding("leak", hostile, 5000))
	}
	check(t, errors.Join(
		trace.Replace(r, slices.Values(scriptedFrames)),
		trace.Replace(r, slices.Values([]*table.Symbol{})),
		trace.Replace(r, slices.Values([]*table.HeapField{})),
		trace.Replace(r, slices.Values([]*table.Call{})),
		trace.Replace(r, slices.Values(findings)),
	))
	return dir
}

// scriptedFleet is three traces from two hosts, in folders whose names mean something to SQL or to a pattern.
func scriptedFleet(t *testing.T) []string {
	t.Helper()
	dir := t.TempDir()
	odd := "it's [a] {b,c} ${d} é;"
	if runtime.GOOS != "windows" {
		odd += "\n\"*?"
	}
	// A pattern that was not escaped would take this one in.
	writeScripted(t, filepath.Join(dir, "run1"), "decoy", "decoy", 1)
	return []string{
		writeScripted(t, filepath.Join(dir, odd), "a", "web-1", 100),
		writeScripted(t, filepath.Join(dir, "run[1]"), "b", "web-1", 20),
		writeScripted(t, filepath.Join(dir, "pid=7", "日本"), "c", "web-2", 3),
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
