package query

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"leaktrace/internal/share/views"

	"github.com/parquet-go/parquet-go"
)

const (
	columnsFile = "columns.parquet"
	rowsFile    = "rows.parquet"
	nestedTypes = `^(STRUCT|MAP|UNION)\(|\]$|^JSON$`
)

var (
	nestedType  = regexp.MustCompile(nestedTypes)
	numericType = regexp.MustCompile(`^(U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|BIGNUM|FLOAT|DOUBLE|DECIMAL\([\d,]+\))$`)
)

type column struct {
	name    string
	numeric bool
	// structured is true for booleans, lists and structs, whose text is JSON.
	structured bool
}

// export returns the statements that leave a query's columns and rows in scratch, as text.
func export(query, scratch string) []string {
	return []string{
		// The query has lines of its own, so that DuckDB quotes only the user's words in an error.
		"CREATE TEMPORARY TABLE leaktrace_result AS SELECT * FROM (\n" + query + "\n)",
		"COPY (SELECT column_name, column_type FROM (DESCRIBE leaktrace_result)) TO " + views.DuckDBText(filepath.Join(scratch, columnsFile)),
		"COPY (SELECT CASE WHEN regexp_matches(typeof(COLUMNS(*)), '" + nestedTypes + "') " +
			"THEN to_json(COLUMNS(*))::VARCHAR ELSE COLUMNS(*)::VARCHAR END FROM leaktrace_result) TO " + views.DuckDBText(filepath.Join(scratch, rowsFile)),
	}
}

// cell is DuckDB's text for a value, or JSON for a list or struct.
type cell struct {
	text string
	null bool
}

// result is a query's rows. They stay on disk, and can be scanned more than once.
type result struct {
	columns []column
	scan    func(each func(row []cell) error) error
}

func openResult(ctx context.Context, scratch string) (result, error) {
	r := result{scan: func(each func([]cell) error) error { return scanText(ctx, filepath.Join(scratch, rowsFile), each) }}
	err := scanText(ctx, filepath.Join(scratch, columnsFile), func(row []cell) error {
		name, kind := row[0].text, row[1].text
		r.columns = append(r.columns, column{name, numericType.MatchString(kind), kind == "BOOLEAN" || nestedType.MatchString(kind)})
		return nil
	})
	return r, err
}

// scanText reads a Parquet file whose columns are all text. The row is reused.
func scanText(ctx context.Context, path string, each func([]cell) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	reader := parquet.NewReader(file)
	defer reader.Close()
	batch := make([]parquet.Row, 256)
	var row []cell
	for ctx.Err() == nil {
		n, err := reader.ReadRows(batch)
		for _, values := range batch[:n] {
			row = row[:0]
			for _, v := range values {
				row = append(row, cell{string(v.ByteArray()), v.IsNull()})
			}
			if err := each(row); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
