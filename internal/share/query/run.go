// Package query runs SQL over traces with DuckDB.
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
	"leaktrace/internal/share/views"
)

var (
	returnsRows = regexp.MustCompile(`(?i)^(\(|(select|from|with|values|table|describe|desc|show|summarize|pivot|unpivot)\b)`)
	// printsOnly statements have rows that DuckDB cannot store in a table.
	printsOnly   = regexp.MustCompile(`(?i)^(explain|pragma|call)\b`)
	missingTable = regexp.MustCompile(`Table with name \S+ does not exist`)
)

// Query is SQL, and where and how to run it.
type Query struct {
	SQL    string
	Fleet  *Fleet
	Engine Engine
	Format Format
}

// Run runs the SQL over the views of the fleet, and writes the rows of its last statement, if that is a query.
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

	// A wrong guess at the views costs a second run, which only a lone statement can bear.
	guesses := []views.Set{views.Mentioned(strings.Join(statements, "\n"))}
	if len(statements) == 1 {
		guesses = slices.Insert(guesses, 0, views.Likely(last))
	}
	hasRows := returnsRows.MatchString(last)
	if hasRows {
		statements = append(statements[:len(statements)-1], export(last, dir)...)
	}
	for _, wanted := range guesses {
		if err = q.execute(ctx, dir, wanted, statements); err == nil || !missingTable.MatchString(err.Error()) {
			break
		}
	}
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

func (q Query) execute(ctx context.Context, dir string, wanted views.Set, statements []string) error {
	files, err := q.Fleet.filesFor(ctx, wanted)
	if err != nil {
		return err
	}
	// The cache spares each view of a table a reading of its footers, but holds those of thousands of summaries.
	cache := fmt.Sprint("SET parquet_metadata_cache = ", wanted.ReadsTraces())
	return q.Engine(ctx, dir, slices.Concat(settings(dir), []string{cache}, files.Views(wanted), statements))
}

func settings(scratch string) []string {
	return []string{
		"SET autoinstall_known_extensions = false",
		"SET autoload_known_extensions = false",
		"SET TimeZone = 'UTC'",
		views.NoFileCache,
		"SET temp_directory = " + views.DuckDBText(filepath.Join(scratch, "spill")),
	}
}
