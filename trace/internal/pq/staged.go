package pq

import (
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
)

// The types below each change a method or two of the library's, which lead from the schema to a column's pages.
type (
	stagedField struct {
		parquet.Field
		source *columnSource
	}
	stagedType struct {
		parquet.Type
		source *columnSource
	}
	stagedBuffer struct {
		parquet.ColumnBuffer
		source *columnSource
	}
	stagedDictionary struct {
		parquet.Dictionary
		source *columnSource
	}
	indexType struct {
		parquet.Type
		source *columnSource
	}
	indexBuffer struct {
		stagedBuffer
		pageType parquet.Type
	}
	indexPage struct{ parquet.Page }
)

func (f stagedField) Type() parquet.Type { return stagedType{f.Field.Type(), f.source} }

func (t stagedType) NewColumnBuffer(column, size int) parquet.ColumnBuffer {
	return &stagedBuffer{t.Type.NewColumnBuffer(column, size), t.source}
}

// WriteValues takes all that is staged at the first call. The values only count the rows, and say which are null.
func (b *stagedBuffer) WriteValues(values []parquet.Value) (_ int, err error) {
	if c := b.source; len(c.int64s) > 0 {
		_, err = b.ColumnBuffer.(parquet.Int64Writer).WriteInt64s(c.int64s)
		c.int64s = c.int64s[:0]
	} else if len(c.int32s) > 0 {
		_, err = b.ColumnBuffer.(parquet.Int32Writer).WriteInt32s(c.int32s)
		c.int32s = c.int32s[:0]
	}
	return len(values), err
}

func (t stagedType) NewDictionary(column, size int, data encoding.Values) parquet.Dictionary {
	t.source.dictionary.entries = t.Type.NewDictionary(column, size, data)
	return stagedDictionary{t.source.dictionary.entries, t.source}
}

func (d stagedDictionary) Type() parquet.Type { return indexType{d.Dictionary.Type(), d.source} }

func (t indexType) NewColumnBuffer(column, size int) parquet.ColumnBuffer {
	return &indexBuffer{stagedBuffer{parquet.Int32Type.NewColumnBuffer(column, size), t.source}, t.Type}
}

func (b *indexBuffer) Page() parquet.Page {
	return indexPage{b.pageType.NewPage(b.Column(), b.Len(), b.ColumnBuffer.Page().Data())}
}

// Bounds compares each distinct value once.
func (p indexPage) Bounds() (low, high parquet.Value, ok bool) {
	data, dictionary := p.Data(), p.Dictionary()
	seen := make([]bool, dictionary.Len())
	distinct := make([]int32, 0, min(len(seen), len(data.Int32())))
	for _, index := range data.Int32() {
		if !seen[index] {
			seen[index], distinct = true, append(distinct, index)
		}
	}
	low, high = dictionary.Bounds(distinct)
	return low, high, len(distinct) > 0
}
