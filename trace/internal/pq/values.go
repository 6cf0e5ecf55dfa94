package pq

import (
	"unsafe"

	"github.com/parquet-go/parquet-go"
)

// columnSource is one field of a row. Building a parquet.Value takes longer than encoding its number,
// so numbers are staged here, and the column's buffer takes them as one slice.
type columnSource struct {
	offset   uintptr
	kind     parquet.Kind
	optional bool
	// dictionary is set if the rows are written as indexes, which are staged as int32s.
	dictionary *dictionary
	int64s     []int64
	int32s     []int32
}

func (c *columnSource) full() bool {
	return c.dictionary != nil && c.dictionary.entries.Size() > dictionaryBytes
}

// staged is false for the columns that go through the library's Values.
func (c *columnSource) staged() bool {
	return c.dictionary != nil || c.kind == parquet.Int64 || c.kind == parquet.Int32
}

// present stands for a staged number in an optional column.
var present = parquet.Int32Value(0).Level(0, 1, 0)

// fill takes the field of each row. An optional one is null where it is zero.
func (c *columnSource) fill(values []parquet.Value, rows unsafe.Pointer, rowSize uintptr) {
	field := unsafe.Add(rows, c.offset)
	switch d := c.dictionary; {
	case c.kind == parquet.Int64:
		if c.int64s = gather(c.int64s, values, field, rowSize, c.optional); d != nil {
			c.int32s, c.int64s = numberIndexes(d, c.int32s, c.int64s, parquet.Int64Value), c.int64s[:0]
		}
	case c.kind == parquet.Int32:
		if c.int32s = gather(c.int32s, values, field, rowSize, c.optional); d != nil {
			c.int32s = numberIndexes(d, c.int32s, c.int32s, parquet.Int32Value)
		}
	case d != nil:
		d.texts = gather(d.texts, values, field, rowSize, c.optional)
		c.int32s = d.textIndexes(c.int32s)
	case c.kind == parquet.Boolean:
		convert(values, field, rowSize, c.optional, parquet.BooleanValue)
	default:
		convert(values, field, rowSize, c.optional, textValue)
	}
}

// gather lists the fields that are not null, and marks in values which those are.
func gather[T comparable](to []T, values []parquet.Value, field unsafe.Pointer, rowSize uintptr, optional bool) []T {
	var zero T
	to = to[:0]
	for i := range values {
		value := *(*T)(unsafe.Add(field, uintptr(i)*rowSize))
		switch {
		case !optional:
			to = append(to, value)
		case value == zero:
			values[i] = parquet.Value{}
		default:
			to, values[i] = append(to, value), present
		}
	}
	return to
}

func convert[T comparable](values []parquet.Value, field unsafe.Pointer, rowSize uintptr, optional bool, valueOf func(T) parquet.Value) {
	var zero T
	for i := range values {
		switch value := *(*T)(unsafe.Add(field, uintptr(i)*rowSize)); {
		case !optional:
			values[i] = valueOf(value).Level(0, 0, 0)
		case value == zero:
			values[i] = parquet.Value{}
		default:
			values[i] = valueOf(value).Level(0, 1, 0)
		}
	}
}

func textValue(text string) parquet.Value {
	text = mended(text)
	return parquet.ByteArrayValue(unsafe.Slice(unsafe.StringData(text), len(text)))
}
