package redact

import (
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"
)

const (
	batchRows = 256
	// rowGroupRows and rememberedValues bound the memory that one part takes.
	rowGroupRows     = 1 << 17
	rememberedValues = 1 << 14
)

var compression = &zstd.Codec{Level: zstd.SpeedFastest, Concurrency: 1}

// Part writes the redacted form of one part of a table. The same salt and part always give the same bytes.
func (r *Redactor) Part(to io.Writer, table string, from io.ReaderAt, size int64) error {
	file, err := parquet.OpenFile(from, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	columns, err := columnsToChange(table, file.Schema())
	if err != nil {
		return err
	}
	if len(columns) == 0 {
		_, err := io.Copy(to, io.NewSectionReader(from, 0, size))
		return err
	}
	writer := parquet.NewGenericWriter[any](to, file.Schema(), parquet.Compression(compression), parquet.MaxRowsPerRowGroup(rowGroupRows))
	for _, entry := range file.Metadata().KeyValueMetadata {
		writer.SetKeyValueMetadata(entry.Key, entry.Value)
	}
	for _, group := range file.RowGroups() {
		if err := r.copyRows(writer, group, columns); err != nil {
			return err
		}
	}
	return writer.Close()
}

// column is a text column that changes. Its values repeat, so it remembers the latest.
type column struct {
	rule  rule
	known map[string][]byte
}

// columnsToChange goes by the file's own schema, which a newer release may have added to.
func columnsToChange(table string, schema *parquet.Schema) (map[int]column, error) {
	columns := map[int]column{}
	for _, path := range schema.Columns() {
		leaf, _ := schema.Lookup(path...)
		if kind := leaf.Node.Type().Kind(); kind != parquet.ByteArray && kind != parquet.FixedLenByteArray || path[0] == "trace_id" {
			continue
		}
		rule, decided := rules[table][path[0]]
		if !decided {
			return nil, fmt.Errorf("this leaktrace does not know whether %s.%s is safe to send: use the release that wrote the trace", table, path[0])
		}
		if rule != nil {
			columns[leaf.ColumnIndex] = column{rule, map[string][]byte{}}
		}
	}
	return columns, nil
}

func (r *Redactor) copyRows(to parquet.RowWriter, group parquet.RowGroup, columns map[int]column) error {
	rows := group.Rows()
	defer rows.Close()
	batch := make([]parquet.Row, batchRows)
	for {
		n, readErr := rows.ReadRows(batch)
		for _, row := range batch[:n] {
			for i, v := range row {
				if c, changes := columns[v.Column()]; changes && !v.IsNull() {
					row[i] = parquet.ByteArrayValue(c.apply(r, v.ByteArray())).Level(v.RepetitionLevel(), v.DefinitionLevel(), v.Column())
				}
			}
		}
		if _, err := to.WriteRows(batch[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

func (c column) apply(r *Redactor, value []byte) []byte {
	redacted, ok := c.known[string(value)]
	if !ok {
		if len(c.known) == rememberedValues {
			clear(c.known)
		}
		redacted = []byte(c.rule(r, string(value)))
		c.known[string(value)] = redacted
	}
	return redacted
}
