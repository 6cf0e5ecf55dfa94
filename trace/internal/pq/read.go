package pq

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"
	"unsafe"

	"github.com/parquet-go/parquet-go"
)

const batchRows = 1024

// Scan passes a file's rows to each, a reused batch at a time. It reads only the columns that T
// names, and leaves a field zero if the file lacks its column. It fills the batch column by
// column, which is several times faster than the library's row-by-row reflection.
func Scan[T any](from io.ReaderAt, size int64, each func([]T) error) error {
	file, err := open(from, size)
	if err != nil {
		return err
	}
	for _, group := range file.RowGroups() {
		if err := scanGroup(file, group, each); err != nil {
			return err
		}
	}
	return nil
}

func open(from io.ReaderAt, size int64) (*parquet.File, error) {
	return parquet.OpenFile(from, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
}

func scanGroup[T any](file *parquet.File, group parquet.RowGroup, each func([]T) error) error {
	rowType := reflect.TypeFor[T]()
	var columns []*column
	for _, field := range fieldsOf(rowType) {
		leaf, ok := file.Schema().Lookup(field.path...)
		if !ok {
			continue
		}
		set, kind := setter(field.Type)
		if set == nil || kind != leaf.Node.Type().Kind() {
			return fmt.Errorf("column %s is %s and cannot be read into a %s", field.path[0], leaf.Node.Type(), field.Type)
		}
		values := parquet.NewColumnChunkValueReader(group.ColumnChunks()[leaf.ColumnIndex])
		defer values.Close()
		columns = append(columns, &column{values: values, offset: field.Offset, set: set})
	}
	batch := make([]T, max(0, min(batchRows, group.NumRows())))
	for left := group.NumRows(); left > 0; left -= batchRows {
		rows := batch[:min(batchRows, left)]
		clear(rows)
		for _, c := range columns {
			if err := c.fill(unsafe.Pointer(&rows[0]), rowType.Size(), len(rows)); err != nil {
				return err
			}
		}
		if err := each(rows); err != nil {
			return err
		}
	}
	return nil
}

type field struct {
	reflect.StructField
	path []string
}

var knownFields sync.Map

func fieldsOf(t reflect.Type) []field {
	known, ok := knownFields.Load(t)
	if !ok {
		known, _ = knownFields.LoadOrStore(t, fields(t, 0))
	}
	return known.([]field)
}

// fields flattens embedded structs, as the library does when it makes a schema.
func fields(t reflect.Type, base uintptr) []field {
	var all []field
	for f := range t.Fields() {
		f.Offset += base
		name, _, _ := strings.Cut(f.Tag.Get("parquet"), ",")
		if name == "" && f.IsExported() {
			name = f.Name
		}
		switch {
		case name == "-":
		case f.Anonymous && f.Type.Kind() == reflect.Struct:
			all = append(all, fields(f.Type, f.Offset)...)
		case f.Type.Kind() == reflect.Slice:
			all = append(all, field{f, []string{name, "list", "element"}})
		default:
			all = append(all, field{f, []string{name}})
		}
	}
	return all
}

type setFunc func(field unsafe.Pointer, v *parquet.Value)

func setter(t reflect.Type) (setFunc, parquet.Kind) {
	list := t.Kind() == reflect.Slice
	if list {
		t = t.Elem()
	}
	switch kind := t.Kind(); {
	case kind == reflect.Int64 && !list:
		return func(p unsafe.Pointer, v *parquet.Value) { *(*int64)(p) = v.Int64() }, parquet.Int64
	case kind == reflect.Int64:
		return store(list, (*parquet.Value).Int64), parquet.Int64
	case kind == reflect.Int32:
		return store(list, (*parquet.Value).Int32), parquet.Int32
	case kind == reflect.Float64:
		return store(list, (*parquet.Value).Double), parquet.Double
	case kind == reflect.Bool:
		return store(list, (*parquet.Value).Boolean), parquet.Boolean
	case kind == reflect.String:
		return store(list, new(interner).text), parquet.ByteArray
	}
	return nil, 0
}

func store[V any](list bool, get func(*parquet.Value) V) setFunc {
	if list {
		return func(p unsafe.Pointer, v *parquet.Value) { *(*[]V)(p) = append(*(*[]V)(p), get(v)) }
	}
	return func(p unsafe.Pointer, v *parquet.Value) { *(*V)(p) = get(v) }
}

// interner shares one string among the rows that repeat it.
type interner struct {
	last  string
	known map[string]string
}

func (in *interner) text(v *parquet.Value) string {
	b := v.ByteArray()
	if string(b) == in.last {
		return in.last
	}
	s, ok := in.known[string(b)]
	if !ok {
		if in.known == nil {
			in.known = map[string]string{}
		}
		s = string(b)
		in.known[s] = s
	}
	in.last = s
	return s
}

// column feeds one field from one column chunk.
type column struct {
	values parquet.ValueReader
	offset uintptr
	set    setFunc
	buffer [256]parquet.Value
	unread []parquet.Value
}

func (c *column) fill(rows unsafe.Pointer, rowSize uintptr, count int) error {
	started := 0
	for {
		for i := range c.unread {
			v := &c.unread[i]
			if v.RepetitionLevel() == 0 {
				if started == count {
					c.unread = c.unread[i:]
					return nil
				}
				started++
			}
			if started > 0 && !v.IsNull() {
				c.set(unsafe.Add(rows, uintptr(started-1)*rowSize+c.offset), v)
			}
		}
		n, err := c.values.ReadValues(c.buffer[:])
		c.unread = c.buffer[:n]
		switch {
		case n > 0 || err == nil:
		case !errors.Is(err, io.EOF):
			return err
		case started < count:
			return io.ErrUnexpectedEOF
		default:
			return nil
		}
	}
}
