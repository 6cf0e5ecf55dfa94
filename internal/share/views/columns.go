package views

import (
	"fmt"
	"slices"
	"strings"

	"leaktrace/trace"
)

// traceColumns are those that a manifest and a trace's summary both have under one name.
var traceColumns = []trace.Column{
	{Name: "trace_id", Type: "string"}, {Name: "host", Type: "string"}, {Name: "os", Type: "string"}, {Name: "source", Type: "string"},
	{Name: "duration_ns", Type: "int64"}, {Name: "handle_tracing", Type: "bool"}, {Name: "records", Type: "int64"},
	{Name: "lost_events", Type: "int64"}, {Name: "lost_buffers", Type: "int64"}, {Name: "complete", Type: "bool"},
}

var labelsColumn = trace.Column{Name: "labels", Type: "map"}

// manifestColumns are the keys of manifest.json that the traces view reads.
var manifestColumns = slices.Concat([]trace.Column{{Name: "id", Type: "string"}, {Name: "start", Type: "timestamp"}}, traceColumns[1:], []trace.Column{labelsColumn})

func findingColumns() []trace.Column {
	tables := trace.Tables()
	return tables[slices.IndexFunc(tables, func(t trace.Table) bool { return t.Name == "findings" })].Columns
}

// summaryColumns adds those that both summaries have.
func summaryColumns(own []trace.Column) []trace.Column {
	return slices.Concat(own, []trace.Column{{Name: "started", Type: "timestamp"}, labelsColumn, {Name: "date", Type: "date"}})
}

// sqlTypes spells the types of columns. The entry "list" is a format.
type sqlTypes map[string]string

var sharedTypes = sqlTypes{"int32": "INT", "int64": "BIGINT", "float64": "DOUBLE", "bool": "BOOLEAN", "string": "STRING", "date": "DATE"}

// each joins a format over the columns, in which NAME and TYPE stand for each one's.
func (types sqlTypes) each(columns []trace.Column, format string) string {
	var terms []string
	for _, c := range columns {
		kind := types[c.Type] + sharedTypes[c.Type]
		if c.List {
			kind = fmt.Sprintf(types["list"], kind)
		}
		terms = append(terms, strings.NewReplacer("NAME", c.Name, "TYPE", kind).Replace(format))
	}
	return strings.Join(terms, ", ")
}

// partsOf is the pattern of a table's files. Both engines refuse one that matches nothing, so that of an
// added table also matches the nearest table that every trace has, whose rows the view then leaves out.
func partsOf(t trace.Table) string {
	stem := t.Name
	older := func(other trace.Table) bool { return !other.Added && strings.HasPrefix(other.Name, stem) }
	for !slices.ContainsFunc(trace.Tables(), older) {
		stem = stem[:len(stem)-1]
	}
	if t.Added {
		stem += "*"
	}
	// A file manager's copy of a part, such as "part-000001 (1).parquet", must not count.
	return stem + "/part-" + strings.Repeat("[0-9]", 6) + ".parquet"
}
