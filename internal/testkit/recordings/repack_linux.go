package recordings

import (
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding"
)

// pageBytes puts a whole column in one page, so that each snapshot compresses against the one before.
const pageBytes = 64 << 20

var smallest = &zstd.Codec{Level: zstd.SpeedBestCompression}

// repack rewrites one part of a table with the rows that pass a filter, and with its text scrubbed.
func repack(path string, filter *rowFilter, scrubber scrubber) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	schema := parquet.NewSchema(file.Schema().Name(), compactGroup{file.Schema()})
	writer := parquet.NewGenericWriter[any](&packed, schema, parquet.Compression(smallest), parquet.PageBufferSize(pageBytes), parquet.DataPageStatistics(false))
	reader := parquet.NewGenericReader[any](file)
	defer reader.Close()
	rows := make([]parquet.Row, 1024)
	for {
		n, readErr := reader.ReadRows(rows)
		var kept []parquet.Row
		for _, row := range rows[:n] {
			if filter.keepsNext() {
				kept = append(kept, scrubRow(row, scrubber))
			}
		}
		if _, err := writer.WriteRows(kept); err != nil {
			return nil, err
		}
		if errors.Is(readErr, io.EOF) {
			err := writer.Close()
			return packed.Bytes(), err
		} else if readErr != nil {
			return nil, readErr
		}
	}
}

func scrubRow(row parquet.Row, scrubber scrubber) parquet.Row {
	for i, v := range row {
		if v.Kind() == parquet.ByteArray && !v.IsNull() {
			text := scrubber.scrub(string(v.ByteArray()))
			row[i] = parquet.ByteArrayValue([]byte(text)).Level(v.RepetitionLevel(), v.DefinitionLevel(), v.Column())
		}
	}
	return row
}

// compactGroup and compactField store a schema's integers plainly. Packed into bits, what repeats would no longer look alike.
type compactGroup struct{ parquet.Node }

func (g compactGroup) Fields() []parquet.Field { return compactFields(g.Node) }

type compactField struct{ parquet.Field }

func (f compactField) Fields() []parquet.Field { return compactFields(f.Field) }

func (f compactField) Compression() compress.Codec { return smallest }

func (f compactField) Encoding() encoding.Encoding {
	if f.Leaf() && f.Type().Kind() != parquet.ByteArray {
		return &parquet.Plain
	}
	return f.Field.Encoding()
}

func compactFields(group parquet.Node) (fields []parquet.Field) {
	for _, f := range group.Fields() {
		fields = append(fields, compactField{f})
	}
	return fields
}
