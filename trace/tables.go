package trace

import (
	"errors"
	"io"
	"os"

	"leaktrace/internal/table"
	"leaktrace/trace/internal/pq"
)

// recordedTables are the tables that grow by parts. The derived ones are written by Replace.
var recordedTables = []tableType{
	typeOf[table.HandleEvent](), typeOf[table.ObjectName](), typeOf[table.StackCount](),
	typeOf[table.Unclosed](), typeOf[table.TypeCount](), typeOf[table.HandleCount](),
	typeOf[table.Process](), typeOf[table.Thread](), typeOf[table.Mark](), typeOf[table.Loss](),
	typeOf[table.RawStack](), typeOf[table.Module](), typeOf[table.Method](), typeOf[table.ILMap](),
	typeOf[table.GC](), typeOf[table.ManagedType](), typeOf[table.Allocation](),
	typeOf[table.Finalization](), typeOf[table.Timer](), typeOf[table.TimerRun](),
	typeOf[table.Snapshot](), typeOf[table.HeapObject](), typeOf[table.HeapReference](), typeOf[table.HeapRoot](),
}

// tableType is all that depends on a table's row type.
type tableType struct {
	name string
	// newBatch returns an empty batch of this table's rows.
	newBatch func() batch
	// merge writes the rows of the given files as one.
	merge func(w io.Writer, paths []string) error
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

func typeOf[T any, P rowPointer[T]]() tableType {
	return tableType{
		name:     P(new(T)).Table(),
		newBatch: func() batch { return new(rowBatch[T]) },
		merge:    mergeFiles[T],
	}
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
