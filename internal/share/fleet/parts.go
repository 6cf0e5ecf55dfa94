package fleet

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"leaktrace/internal/table"
)

var mergedCompression = &zstd.Codec{Level: zstd.SpeedFastest, Concurrency: 1}

type row[T any] interface {
	*T
	table.Row
	id() string
	setPart(name string)
}

func encode[T any, P row[T]](rows []T, part string) ([]byte, error) {
	for i := range rows {
		P(&rows[i]).setPart(part)
	}
	options := []parquet.WriterOption{parquet.PageBufferSize(16 << 10), parquet.DataPageStatistics(false)}
	// Compression would make a few rows no smaller, and slower to read.
	if IsMerged(part) {
		options = append(options, parquet.Compression(mergedCompression))
	}
	var file bytes.Buffer
	w := parquet.NewGenericWriter[T](&file, options...)
	for _, field := range w.Schema().Fields() {
		w.SetKeyValueMetadata(table.Describe(P(new(T)).Table(), field.Name()))
	}
	if _, err := w.Write(rows); err != nil {
		return nil, err
	}
	err := w.Close()
	return file.Bytes(), err
}

func decode[T any](data []byte) (rows []T, err error) {
	// The library panics on a file whose columns have other types.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return parquet.Read[T](bytes.NewReader(data), int64(len(data)))
}

// Merge makes one part of those of one partition, which it takes by name. It keeps the rows that count.
func Merge(table string, parts map[string][]byte) (name string, data []byte, err error) {
	// The random end keeps two merges at once from overwriting each other.
	name = mergedPrefix + time.Now().UTC().Format("20060102T150405.000") + "-" + rand.Text()[:8] + extension
	if table == Traces {
		data, err = merge[Trace](parts, name)
	} else {
		data, err = merge[Finding](parts, name)
	}
	return name, data, err
}

func merge[T any, P row[T]](parts map[string][]byte, merged string) ([]byte, error) {
	byTrace := map[string][]T{}
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		rows, err := decodeWhole[T](parts[name])
		if err != nil {
			return nil, fmt.Errorf("%s cannot be merged: %w", name, err)
		}
		newer := map[string][]T{}
		if id, isOwn := OwnerOf(name); isOwn {
			newer[id] = nil // it may no longer have any finding
		}
		for _, r := range rows {
			id := P(&r).id()
			newer[id] = append(newer[id], r)
		}
		maps.Copy(byTrace, newer)
	}
	var rows []T
	for _, id := range slices.Sorted(maps.Keys(byTrace)) {
		rows = append(rows, byTrace[id]...)
	}
	return encode[T, P](rows, merged)
}

// decodeWhole refuses a file with columns that would be lost.
func decodeWhole[T any](data []byte) ([]T, error) {
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)), parquet.SkipPageIndex(true))
	if err != nil {
		return nil, err
	}
	known := parquet.SchemaOf(new(T))
	for _, column := range file.Schema().Columns() {
		if _, found := known.Lookup(column...); !found {
			return nil, fmt.Errorf("it has the column %s, so a newer leaktrace wrote it: use that one", column[0])
		}
	}
	return decode[T](data)
}
