package views

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"leaktrace/trace"
)

// Dialect is all that differs between SQL engines: how files become views.
type Dialect struct {
	// escape turns a folder's path into a pattern that matches only that folder.
	escape func(folder string) string
	// tables defines the wanted views of the manifests and the tables in the folders that match.
	tables func(patterns []string, wanted Set) Script
	// quote is the format of a column's name, and day is the date in UTC of the column started.
	quote, day string
}

// The dialects.
var (
	DuckDB   = Dialect{duckDBPattern, duckDBTables, `"%s"`, "DATE '1970-01-01' + CAST(epoch_us(started) // 86400000000 AS INT)"}
	Spark    = Dialect{sparkPattern, sparkTables, "`%s`", "date_from_unix_date(CAST(unix_micros(started) DIV 86400000000 AS INT))"}
	Dialects = map[string]Dialect{"duckdb": DuckDB, "spark": Spark}
)

// Script is a list of statements.
type Script []string

// String ends each statement with a semicolon at the end of a line. In Spark's views, no other line ends so.
func (s Script) String() string { return strings.Join(s, ";\n\n") + ";\n" }

const createView = "CREATE OR REPLACE TEMPORARY VIEW "

func define(name, query string) string { return createView + name + " AS\n" + query }

// Views defines every view over the given traces, which are absolute paths. It needs no summaries.
func (d Dialect) Views(folders []string) Script { return d.withoutSummaries(d.patterns(folders)) }

// ViewsUnder is Views for whichever traces lie side by side at a URL or folder when the SQL is run.
func (d Dialect) ViewsUnder(location string) Script {
	return d.withoutSummaries([]string{strings.TrimRight(location, "/") + "/*"})
}

func (d Dialect) patterns(folders []string) []string {
	patterns := make([]string, len(folders))
	for i, folder := range folders {
		patterns[i] = d.escape(filepath.ToSlash(folder))
	}
	return patterns
}

func (d Dialect) withoutSummaries(patterns []string) Script {
	ofSummaries, ofTraces := split()
	standIns := Script{
		define(storedTraces, fmt.Sprintf("SELECT *, '' AS part, %s AS date FROM traces", d.day)),
		define(storedFindings, "SELECT f.*, t.started, t.labels, t.part, t.date FROM findings f JOIN stored_traces t USING (trace_id) WHERE f.verdict <> 'balanced'"),
	}
	return slices.Concat(d.tables(patterns, ofTraces), d.queries(ofTraces), standIns, d.queries(ofSummaries))
}

// queries defines the wanted views that read only other views.
func (d Dialect) queries(wanted Set) (script Script) {
	columns := strings.NewReplacer("TRACE_COLUMNS", d.names(summaryColumns(traceColumns)), "FINDING_COLUMNS", d.names(summaryColumns(findingColumns())))
	for _, q := range allQueries() {
		if wanted[q.name] {
			script = append(script, define(q.name, columns.Replace(q.sql)))
		}
	}
	return script
}

func (d Dialect) names(columns []trace.Column) string {
	var names []string
	for _, c := range columns {
		names = append(names, fmt.Sprintf(d.quote, c.Name))
	}
	return strings.Join(names, ", ")
}
