package query

import (
	"fmt"
	"slices"
	"strings"

	"leaktrace/trace"
)

// The views in this file let a table or a column that older traces lack read as empty in them.

func hasAdditions(t trace.Table) bool {
	return t.Added || slices.ContainsFunc(t.Columns, func(c trace.Column) bool { return c.Added })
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

// eachColumn joins a format over the columns, given each one's name and SQL type.
func eachColumn(t trace.Table, format, timestamp, list string) string {
	types := map[string]string{"int32": "INT", "int64": "BIGINT", "bool": "BOOLEAN", "string": "STRING", "timestamp": timestamp}
	var terms []string
	for _, c := range t.Columns {
		kind := types[c.Type]
		if c.List {
			kind = fmt.Sprintf(list, kind)
		}
		terms = append(terms, strings.NewReplacer("NAME", c.Name, "TYPE", kind).Replace(format))
	}
	return strings.Join(terms, ", ")
}

func duckDBTable(t trace.Table) string {
	// Without hive_partitioning = false, a folder called pid=7 would overwrite that column.
	parts := fmt.Sprintf("FROM read_parquet(trace_files('%s'), union_by_name = true, hive_partitioning = false", partsOf(t))
	columns := func(format string) string { return eachColumn(t, format, "TIMESTAMPTZ", "%s[]") }
	empty := "SELECT " + columns(`NULL::TYPE AS "NAME"`) + " WHERE false\nUNION ALL BY NAME "
	switch {
	case t.Added:
		return fmt.Sprintf("SELECT %s FROM (%s%s, filename = true) WHERE parse_path(filename, 'both_slash')[-2] = '%s')", columns(`"NAME"`), empty, parts, t.Name)
	case hasAdditions(t):
		return empty + parts + ")"
	}
	return parts + ")"
}

func sparkTable(t trace.Table, patterns []string) []string {
	const view = "CREATE OR REPLACE TEMPORARY VIEW "
	parts := fmt.Sprintf("\nUSING parquet OPTIONS (path %s, mergeSchema true)", sparkText(inAny(patterns, partsOf(t))))
	columns := " (" + eachColumn(t, "`NAME` TYPE", "TIMESTAMP", "ARRAY<%s>") + ")"
	switch {
	case t.Added:
		return []string{
			view + t.Name + "_files" + columns + parts,
			fmt.Sprintf("%s%s AS\nSELECT * FROM %[2]s_files WHERE input_file_name() RLIKE '/%[2]s/[^/]*\\\\z'", view, t.Name),
		}
	case hasAdditions(t):
		return []string{view + t.Name + columns + parts}
	}
	return []string{view + t.Name + parts}
}
