package views

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/share/fleet"
	"leaktrace/trace"
)

var duckDBTypes = sqlTypes{"timestamp": "TIMESTAMPTZ", "map": "MAP(STRING, STRING)", "list": "%s[]"}

// DuckDBText quotes a text. The duckdb program drops carriage returns from its input.
func DuckDBText(s string) string {
	return "'" + strings.NewReplacer("'", "''", "\r", "' || chr(13) || '").Replace(s) + "'"
}

// DuckDB cuts a pattern at a backslash on any OS, so one in a name is matched as no other printable character.
var duckDBPattern = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]", `\`, "[!]-~ -[]").Replace

func duckDBList(texts []string) string {
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, DuckDBText(text))
	}
	return "[\n  " + strings.Join(quoted, ",\n  ") + "\n]"
}

// traceFiles defines the macro through which every view finds its files.
func traceFiles(expression string) string {
	return "CREATE OR REPLACE TEMPORARY MACRO trace_files(file) AS " + expression
}

func duckDBTables(patterns []string, wanted Set) Script {
	return append(Script{traceFiles("[folder || '/' || file FOR folder IN " + duckDBList(patterns) + "]")}, duckDBFileViews(wanted)...)
}

func duckDBFileViews(wanted Set) (script Script) {
	if wanted[manifests] {
		// read_json would refuse a byte-order mark.
		const query = "SELECT unnest(from_json(ltrim(content, chr(65279)), '{%s}'))\nFROM read_text(trace_files('manifest.json'))"
		script = append(script, define(manifests, fmt.Sprintf(query, duckDBTypes.each(manifestColumns, `"NAME": "TYPE"`))))
	}
	for _, t := range trace.Tables() {
		if wanted[t.Name] {
			script = append(script, define(t.Name, duckDBTable(t)))
		}
	}
	return script
}

// duckDBTable has the table's columns whichever of them the files have.
func duckDBTable(t trace.Table) string {
	const query = "SELECT %s FROM (\n  SELECT %s WHERE false\n  UNION ALL BY NAME FROM read_parquet(trace_files('%s'), %s)\n)%s"
	// Without hive_partitioning = false, a folder called pid=7 would overwrite that column.
	options, where := "union_by_name = true, hive_partitioning = false", ""
	if t.Added {
		options += ", filename = true"
		where = fmt.Sprintf(" WHERE parse_path(filename, 'both_slash')[-2] = '%s'", t.Name)
	}
	return fmt.Sprintf(query, duckDBTypes.each(t.Columns, `"NAME"`), duckDBTypes.each(t.Columns, `NULL::TYPE AS "NAME"`), partsOf(t), options, where)
}

// Local is the files on this machine that one query reads. All are absolute paths.
type Local struct {
	Traces []string
	// Partitions holds the folders of each summary table. Filter has still to be applied to their rows.
	Partitions map[string][]string
	Filter     fleet.Filter
}

// Views defines the wanted views for DuckDB.
func (l Local) Views(wanted Set) (script Script) {
	if wanted.ReadsTraces() {
		script = duckDBTables(DuckDB.patterns(l.Traces), wanted)
	}
	for _, table := range []string{fleet.Traces, fleet.Findings} {
		if name := "stored_" + table; wanted[name] {
			script = append(script, define(name, l.summary(table)))
		}
	}
	return append(script, DuckDB.queries(wanted)...)
}

func (l Local) summary(table string) string {
	var files []string
	for _, folder := range DuckDB.patterns(l.Partitions[table]) {
		files = append(files, folder+"/*.parquet")
	}
	conditions := []string{fmt.Sprint("epoch_us(started) >= ", l.Filter.Since.UnixMicro())}
	for _, key := range slices.Sorted(maps.Keys(l.Filter.Labels)) {
		conditions = append(conditions, fmt.Sprintf("labels[%s] = %s", DuckDBText(key), DuckDBText(l.Filter.Labels[key])))
	}
	// The whole path tells apart the copies of a trace that two stores have under one name.
	const query = "SELECT * EXCLUDE (filename) REPLACE (part || filename AS part), %s AS date\nFROM read_parquet(%s, hive_partitioning = false, filename = true)\nWHERE %s"
	return fmt.Sprintf(query, DuckDB.day, duckDBList(files), strings.Join(conditions, " AND "))
}

// NoFileCache is the statement that stops DuckDB from keeping the files that it has read in memory.
const NoFileCache = "-- The cache would take gigabytes for thousands of small files.\nSET enable_external_file_cache = false"

const duckDBHeader = `-- The views of this leaktrace store, for DuckDB. Load them with: duckdb -init views.sql
-- They read the current folder if that is a store, and otherwise the place that is named below.
-- To read another, first run: SET VARIABLE store = 'PATH'
`

// DuckDBStore is a store's views.sql. It opens no trace until a query needs it.
func DuckDBStore(location string) Script {
	const summaryFiles = "fleet/%s/*/*.parquet"
	anyTrace := fmt.Sprintf(summaryFiles, fleet.Traces)
	script := Script{
		duckDBHeader + fmt.Sprintf("SET VARIABLE store = coalesce(getvariable('store'), (SELECT '.' FROM glob('%s') LIMIT 1), %s)", anyTrace, DuckDBText(location)),
		"-- Some builds of DuckDB do not load an installed extension, such as the one for S3, by themselves.\nSET autoload_known_extensions = true",
		NoFileCache,
		"CREATE OR REPLACE TEMPORARY MACRO in_store(pattern) AS regexp_replace(getvariable('store'), '([[*?])', '[\\1]', 'g') || '/' || pattern",
	}
	for _, table := range []string{fleet.Traces, fleet.Findings} {
		script = append(script, define("stored_"+table, fmt.Sprintf("FROM read_parquet(in_store('"+summaryFiles+"'), hive_partitioning = true)", table)))
	}
	const standIn = "-- DuckDB reads a view's files when it is defined, so one summary stands in for all the traces until the end.\n"
	ofSummaries, ofTraces := split()
	return slices.Concat(script, DuckDB.queries(ofSummaries),
		Script{standIn + fmt.Sprintf("SET VARIABLE stand_in = (SELECT regexp_replace(file, '([[*?])', '[\\1]', 'g') FROM glob(in_store('%s')) LIMIT 1)", anyTrace)},
		Script{traceFiles("getvariable('stand_in')")}, duckDBFileViews(ofTraces), DuckDB.queries(ofTraces),
		Script{traceFiles("in_store('*/' || file)")})
}
