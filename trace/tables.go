package trace

import (
	"errors"
	"io"
	"os"
	"reflect"
	"slices"

	"leaktrace/internal/table"
	"leaktrace/trace/internal/pq"
)

// tables is the one list of a trace's tables.
var tables = []tableType{
	recorded[table.HandleEvent](), recorded[table.ObjectName](), recorded[table.StackCount](),
	recorded[table.Unclosed](), recorded[table.TypeCount](), recorded[table.HandleCount](),
	recorded[table.Process](), recorded[table.Thread](), recorded[table.Mark](), recorded[table.Loss](),
	recorded[table.RawStack](), recorded[table.Module](), recorded[table.Method](), recorded[table.ILMap](),
	recorded[table.GC](), recorded[table.ManagedType](), recorded[table.Allocation](),
	recorded[table.Finalization](), recorded[table.Timer](), recorded[table.TimerRun](),
	recorded[table.Snapshot](), recorded[table.HeapObject](), recorded[table.HeapReference](), recorded[table.HeapRoot](),
	added(recorded[table.Capability]()), added(recorded[table.FinalizerStall]()), added(recorded[table.ThreadSample]()),
	added(recorded[table.QuotaCount]()),
	added(derived[table.HeapField]()), added(derived[table.Call]()),
	derived[table.Frame](), derived[table.Symbol](), derived[table.Finding](),
}

// recordedTables grow by parts. The derived ones are written by Replace.
var recordedTables = slices.DeleteFunc(slices.Clone(tables), func(t tableType) bool { return t.derived })

// Table describes one of a trace's tables.
type Table struct {
	Name string
	// Derived is true for a table that analysis writes from the others.
	Derived bool
	// Added is true if an older trace may lack the table, which then reads as empty.
	Added   bool
	Columns []Column
}

// Column describes one column of a Table.
type Column struct {
	Name string
	// Type is int32, int64, float64, bool, string or timestamp, which a row holds as an int64 of microseconds.
	Type string
	List bool
	// Added is true if an older trace may lack the column, which then reads as empty.
	Added bool
}

// Tables lists the tables that this release writes.
func Tables() []Table {
	all := make([]Table, len(tables))
	for i, t := range tables {
		all[i] = Table{Name: t.name, Derived: t.derived, Added: t.added}
		for _, c := range pq.Columns(t.row) {
			all[i].Columns = append(all[i].Columns, Column(c))
		}
	}
	return all
}

func tableNamed(name string) *tableType {
	if i := slices.IndexFunc(tables, func(t tableType) bool { return t.name == name }); i >= 0 {
		return &tables[i]
	}
	return nil
}

// tableType is all that depends on a table's row type.
type tableType struct {
	name           string
	row            reflect.Type
	derived, added bool
	// newBatch returns an empty batch of this table's rows.
	newBatch func() batch
	// merge writes the rows of the given files as one.
	merge func(w io.Writer, paths []string) error
	copy  func(*Reader, *Writer) error
}

// batch collects rows of one table until they are worth encoding.
type batch interface {
	// add copies a row in and returns the number held.
	add(Row) int
	// drain encodes the rows into file, making its encoder if need be, and empties the batch.
	drain(file *segmentFile, m *Manifest) error
}

type rowPointer[T any] = interface {
	*T
	Table() string
}

func recorded[T any, P rowPointer[T]]() tableType {
	name := P(new(T)).Table()
	return tableType{
		name: name, row: reflect.TypeFor[T](),
		newBatch: func() batch { return new(rowBatch[T]) },
		merge:    mergeFiles[T],
		copy:     func(r *Reader, w *Writer) error { return scan(r, name, func(row *T) { w.Append(P(row)) }) },
	}
}

func added(t tableType) tableType {
	t.added = true
	return t
}

func derived[T any, P rowPointer[T]]() tableType {
	return tableType{name: P(new(T)).Table(), row: reflect.TypeFor[T](), derived: true}
}

type rowBatch[T any] struct{ rows []T }

func (b *rowBatch[T]) add(row Row) int {
	b.rows = append(b.rows, *any(row).(*T))
	return len(b.rows)
}

func (b *rowBatch[T]) drain(file *segmentFile, m *Manifest) error {
	if file.encoder == nil {
		file.encoder = pq.NewEncoder[T](file.file)
	}
	return b.write(file.encoder.(pq.Encoder[T]), m)
}

// write fills in the columns that follow from the manifest, and encodes the rows.
func (b *rowBatch[T]) write(w pq.Encoder[T], m *Manifest) error {
	start := m.Start.UnixNano()
	for i := range b.rows {
		row := any(&b.rows[i])
		if r, ok := row.(interface{ SetTrace(string) }); ok {
			r.SetTrace(m.ID)
		}
		if r, ok := row.(interface{ SetStart(int64) }); ok {
			r.SetStart(start)
		}
	}
	err := w.Write(b.rows)
	b.rows = b.rows[:0]
	return err
}

func mergeFiles[T any](w io.Writer, paths []string) error {
	writer := pq.NewWriter[T](w)
	for _, path := range paths {
		err := withFile(path, func(file io.ReaderAt, size int64) error { return pq.Copy(writer, file, size) })
		if err != nil {
			return err
		}
	}
	return writer.Close()
}

func withFile(path string, use func(file io.ReaderAt, size int64) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil {
		err = use(file, info.Size())
	}
	return errors.Join(err, file.Close())
}
