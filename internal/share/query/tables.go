package query

import (
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// storedTable is a table of a trace. A derived one has no copy: analysis writes it afresh.
type storedTable struct {
	name string
	copy func(*trace.Reader, *trace.Writer) error
}

var tables = []storedTable{
	recorded[table.HandleEvent](), recorded[table.ObjectName](), recorded[table.StackCount](),
	recorded[table.Unclosed](), recorded[table.TypeCount](), recorded[table.HandleCount](),
	recorded[table.Process](), recorded[table.Thread](), recorded[table.Mark](), recorded[table.Loss](),
	recorded[table.RawStack](), recorded[table.Module](), recorded[table.Method](), recorded[table.ILMap](),
	recorded[table.GC](), recorded[table.ManagedType](), recorded[table.Allocation](),
	recorded[table.Finalization](), recorded[table.Timer](), recorded[table.TimerRun](),
	recorded[table.Snapshot](), recorded[table.HeapObject](), recorded[table.HeapReference](), recorded[table.HeapRoot](),
	{name: new(table.Frame).Table()}, {name: new(table.Symbol).Table()}, {name: new(table.Finding).Table()},
}

func recorded[T any, P interface {
	*T
	Table() string
}]() storedTable {
	return storedTable{P(new(T)).Table(), func(r *trace.Reader, w *trace.Writer) error {
		return trace.Scan[T, P](r, func(row *T) { w.Append(P(row)) })
	}}
}
