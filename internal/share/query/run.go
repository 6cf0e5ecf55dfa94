// Package query runs SQL over traces with DuckDB, and writes the same views for Spark.
package query

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/safe/plain"
	"leaktrace/internal/safe/scratch"
)

var (
	returnsRows = regexp.MustCompile(`(?i)^(\(|(select|from|with|values|table|describe|desc|show|summarize|pivot|unpivot)\b)`)
	// printsOnly statements have rows that DuckDB cannot store in a table.
	printsOnly = regexp.MustCompile(`(?i)^(explain|pragma|call)\b`)
)

// Query is SQL, and where and how to run it.
type Query struct {
	SQL     string
	Folders []string
	Engine  Engine
	Format  Format
}

// Run runs the SQL over the views of the folders, and writes the rows of its last statement, if that is a query.
func (q Query) Run(ctx context.Context, w io.Writer) error {
	statements, err := split(string(plain.Decode([]byte(q.SQL))))
	if err != nil {
		return err
	} else if len(statements) == 0 {
		return errors.New(`the SQL is empty: try --sql "SHOW TABLES"`)
	}
	last := statements[len(statements)-1]
	if keyword := printsOnly.FindString(last); keyword != "" {
		return fmt.Errorf("the rows of %s cannot be printed: use SELECT, or load --print-views duckdb into DuckDB itself", strings.ToUpper(keyword))
	}
	dir, err := scratch.Dir()
	if err != nil {
		return err
	}
	defer scratch.Remove(dir)

	hasRows := returnsRows.MatchString(last)
	if hasRows {
		statements = append(statements[:len(statements)-1], export(last, dir)...)
	}
	err = q.Engine(ctx, dir, slices.Concat(settings(dir), DuckDB.Views(q.Folders), statements))
	if err := cmp.Or(context.Cause(ctx), err); err != nil || !hasRows {
		return err
	}
	rows, err := openResult(ctx, dir)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	if err := q.Format(out, rows); err != nil {
		return err
	}
	return out.Flush()
}

func settings(scratch string) []string {
	return []string{
		"SET autoinstall_known_extensions = false",
		"SET autoload_known_extensions = false",
		"SET TimeZone = 'UTC'",
		"SET parquet_metadata_cache = true",
		"SET temp_directory = " + duckDBText(filepath.Join(scratch, "spill")),
	}
}
