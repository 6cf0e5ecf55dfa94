package pq

import (
	"reflect"
	"unsafe"

	"github.com/parquet-go/parquet-go"
)

// columnSource is one field of a row.
type columnSource struct {
	offset   uintptr
	kind     parquet.Kind
	optional bool
	labels   *labels
}

func (c columnSource) full() bool {
	return c.labels != nil && c.labels.dictionary.Size() > dictionaryBytes
}

// numberOffset is where a Value keeps a number. Go builds a Value a field at a time and then copies it whole,
// which stalls the processor for longer than the encoding takes. So a ready one is copied, and its number replaced.
var numberOffset = func() uintptr {
	number, _ := reflect.TypeFor[parquet.Value]().FieldByName("u64")
	if number.Type != reflect.TypeFor[uint64]() {
		panic("this version of parquet-go lays out its Value in another way")
	}
	return number.Offset
}()

// fill takes the field of each row. An optional one is null where it is zero.
func (c *columnSource) fill(values []parquet.Value, rows unsafe.Pointer, rowSize uintptr) {
	field, level := unsafe.Add(rows, c.offset), 0
	at := func(i int) unsafe.Pointer { return unsafe.Add(field, uintptr(i)*rowSize) }
	if c.optional {
		level = 1
	}
	var null, model parquet.Value
	set := func(i int, zero bool, number uint64) {
		if zero && c.optional {
			values[i] = null
		} else {
			values[i] = model
			*(*uint64)(unsafe.Add(unsafe.Pointer(&values[i]), numberOffset)) = number
		}
	}
	switch {
	case c.kind == parquet.Int64:
		model = parquet.Int64Value(0).Level(0, level, 0)
		for i := range values {
			n := *(*uint64)(at(i))
			set(i, n == 0, n)
		}
	case c.kind == parquet.Int32:
		model = parquet.Int32Value(0).Level(0, level, 0)
		for i := range values {
			n := *(*int32)(at(i))
			set(i, n == 0, uint64(n))
		}
	case c.kind == parquet.Boolean:
		model = parquet.BooleanValue(false).Level(0, level, 0)
		for i := range values {
			n := *(*uint8)(at(i))
			set(i, n == 0, uint64(n))
		}
	case c.labels != nil:
		model = parquet.Int32Value(0).Level(0, level, 0)
		for i := range values {
			// A null must not enter the dictionary.
			if text := *(*string)(at(i)); text == "" && c.optional {
				values[i] = null
			} else {
				set(i, false, uint64(c.labels.index(text)))
			}
		}
	default:
		for i := range values {
			if text := *(*string)(at(i)); text == "" && c.optional {
				values[i] = null
			} else {
				values[i] = textValue(text).Level(0, level, 0)
			}
		}
	}
}

func textValue(text string) parquet.Value {
	text = mended(text)
	return parquet.ByteArrayValue(unsafe.Slice(unsafe.StringData(text), len(text)))
}
