package pq

import (
	"io"
	"reflect"
	"slices"
	"unsafe"

	"github.com/parquet-go/parquet-go"
)

// Encoder writes a file of T rows. It does not keep them.
type Encoder[T any] interface {
	io.Closer
	Write(rows []T) error
}

// NewEncoder feeds the library column by column, which takes a third less time. Rows with lists or floats go to it whole.
func NewEncoder[T any](w io.Writer) Encoder[T] {
	rowFields := fieldsOf(reflect.TypeFor[T]())
	if slices.ContainsFunc(rowFields, func(f field) bool { return f.Type.Kind() == reflect.Slice || f.Type.Kind() == reflect.Float64 }) {
		return rowEncoder[T]{NewWriter[T](w)}
	}
	schema, e := parquet.SchemaOf(new(T)), new(columnEncoder[T])
	root := group{schema, slices.Clone(schema.Fields())}
	for i, f := range root.fields {
		c := &columnSource{offset: rowFields[i].Offset, kind: f.Type().Kind(), optional: f.Optional()}
		if c.kind != parquet.Boolean && f.Encoding() == &parquet.RLEDictionary {
			c.dictionary = new(dictionary)
		}
		if c.staged() {
			root.fields[i] = stagedField{f, c}
		}
		e.columns = append(e.columns, c)
	}
	e.writer = parquet.NewGenericWriter[any](w, append(commonOptions[T](), parquet.NewSchema(schema.Name(), root))...)
	return e
}

type rowEncoder[T any] struct{ *parquet.GenericWriter[T] }

func (e rowEncoder[T]) Write(rows []T) error { return Write(e.GenericWriter, rows) }

// group is a schema's root with other fields.
type group struct {
	parquet.Node
	fields []parquet.Field
}

func (g group) Fields() []parquet.Field { return g.fields }

type columnEncoder[T any] struct {
	writer    *parquet.GenericWriter[any]
	columns   []*columnSource
	groupRows int
	values    [256]parquet.Value
}

func (e *columnEncoder[T]) Close() error { return e.writer.Close() }

func (e *columnEncoder[T]) Write(all []T) error {
	writers := e.writer.ColumnWriters()
	for rows := range slices.Chunk(all, len(e.values)) {
		values := e.values[:len(rows)]
		for i := range e.columns {
			e.columns[i].fill(values, unsafe.Pointer(&rows[0]), unsafe.Sizeof(rows[0]))
			if _, err := writers[i].WriteRowValues(values); err != nil {
				return err
			}
		}
	}
	e.groupRows += len(all)
	if e.groupRows < rowGroupRows && !slices.ContainsFunc(e.columns, (*columnSource).full) {
		return nil
	}
	// A new row group starts new dictionaries.
	e.groupRows = 0
	for _, c := range e.columns {
		if c.dictionary != nil {
			clear(c.dictionary.recent[:])
		}
	}
	return e.writer.Flush()
}
