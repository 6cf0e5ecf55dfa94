// Package pq moves row structs in and out of Parquet files.
package pq

import (
	"io"
	"reflect"
	"strings"
	"sync"
	"unsafe"

	"leaktrace/internal/table"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	parquetzstd "github.com/parquet-go/parquet-go/compress/zstd"
)

const (
	// rowGroupRows and dictionaryBytes bound what a writer holds in memory.
	rowGroupRows    = 1 << 19
	pageBytes       = 128 << 10
	dictionaryBytes = 4 << 20
	// A row group this large is worth keeping as it is; smaller ones are packed together.
	keepRows = 1 << 16
)

// pageCodec is the library's Zstandard with a window the size of a page. The default takes 16 MiB for each encoder.
type pageCodec struct {
	parquetzstd.Codec
	encoder func() (*zstd.Encoder, error)
}

func (c *pageCodec) Encode(dst, src []byte) ([]byte, error) {
	encoder, err := c.encoder()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(src, dst[:0]), nil
}

var compression = &pageCodec{encoder: sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(pageBytes),
		zstd.WithEncoderConcurrency(2), zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true), zstd.WithEncoderCRC(false))
})}

// commonOptions must not skip page bounds to save time: the library then writes a page index with which Spark's filters drop rows.
func commonOptions[T any]() []parquet.WriterOption {
	options := []parquet.WriterOption{parquet.Compression(compression), parquet.PageBufferSize(pageBytes), parquet.DataPageStatistics(false)}
	row, named := any(new(T)).(table.Row)
	if !named {
		return options
	}
	for _, f := range fieldsOf(reflect.TypeFor[T]()) {
		if key, text := table.Describe(row.Table(), f.path[0]); text != "" {
			options = append(options, parquet.KeyValueMetadata(key, text))
		}
	}
	return options
}

// NewWriter starts a file of T rows.
func NewWriter[T any](w io.Writer) *parquet.GenericWriter[T] {
	return parquet.NewGenericWriter[T](w, append(commonOptions[T](), parquet.MaxRowsPerRowGroup(rowGroupRows), parquet.DictionaryMaxBytes(dictionaryBytes))...)
}

// Copy appends a file's rows to w.
func Copy[T any](w *parquet.GenericWriter[T], from io.ReaderAt, size int64) error {
	file, err := open(from, size)
	if err != nil {
		return err
	}
	for _, group := range file.RowGroups() {
		if group.NumRows() >= keepRows {
			_, err = w.WriteRowGroup(group)
		} else {
			err = scanGroup(file, group, func(rows []T) error { return Write(w, rows) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Write appends rows, whose text it mends in place.
func Write[T any](w *parquet.GenericWriter[T], rows []T) error {
	for _, f := range fieldsOf(reflect.TypeFor[T]()) {
		if f.Type.Kind() != reflect.String {
			continue
		}
		checked := ""
		for i := range rows {
			if text := (*string)(unsafe.Add(unsafe.Pointer(&rows[i]), f.Offset)); *text != checked {
				*text = mended(*text)
				checked = *text
			}
		}
	}
	_, err := w.Write(rows)
	return err
}

// mended is valid UTF-8: one value that is not makes DuckDB refuse the whole column.
func mended(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
