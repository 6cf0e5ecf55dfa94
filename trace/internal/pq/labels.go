package pq

import (
	"unsafe"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
)

// labels is a dictionary-encoded text column whose rows are written as indexes. Left to itself the library
// hashes every row's text and then compares it for the page's bounds, which is a third of its work on a table of events.
type labels struct {
	dictionary parquet.Dictionary
	// recent is keyed by the text's address: a source hands over the same few strings again and again.
	recent [256]label
}

type label struct {
	text  string
	index int32
	known bool
}

func (l *labels) index(text string) int32 {
	const spread = 0x9E3779B97F4A7C15
	slot := &l.recent[uint64(uintptr(unsafe.Pointer(unsafe.StringData(text))))*spread>>56]
	if !slot.known || slot.text != text {
		var index [1]int32
		l.dictionary.Insert(index[:], []parquet.Value{textValue(text)})
		*slot = label{text, index[0], true}
	}
	return slot.index
}

// The types below each change one method of the library's, which leads from the schema to the column's pages.
type (
	labelField struct {
		parquet.Field
		labels *labels
	}
	labelType struct {
		parquet.Type
		labels *labels
	}
	labelDictionary struct{ parquet.Dictionary }
	indexType       struct{ parquet.Type }
	indexBuffer     struct {
		parquet.ColumnBuffer
		pageType parquet.Type
	}
	indexPage struct{ parquet.Page }
)

func (f labelField) Type() parquet.Type { return labelType{f.Field.Type(), f.labels} }

func (t labelType) NewDictionary(column, size int, data encoding.Values) parquet.Dictionary {
	t.labels.dictionary = t.Type.NewDictionary(column, size, data)
	return labelDictionary{t.labels.dictionary}
}

func (d labelDictionary) Type() parquet.Type { return indexType{d.Dictionary.Type()} }

func (t indexType) NewColumnBuffer(column, size int) parquet.ColumnBuffer {
	return indexBuffer{parquet.Int32Type.NewColumnBuffer(column, size), t.Type}
}

func (b indexBuffer) Page() parquet.Page {
	return indexPage{b.pageType.NewPage(b.Column(), b.Len(), b.ColumnBuffer.Page().Data())}
}

// Bounds compares each distinct text once.
func (p indexPage) Bounds() (low, high parquet.Value, ok bool) {
	data, dictionary := p.Data(), p.Dictionary()
	seen := make([]bool, dictionary.Len())
	var distinct []int32
	for _, index := range data.Int32() {
		if !seen[index] {
			seen[index], distinct = true, append(distinct, index)
		}
	}
	low, high = dictionary.Bounds(distinct)
	return low, high, len(distinct) > 0
}
