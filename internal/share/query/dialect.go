package query

import (
	"embed"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"leaktrace/trace"
)

// views/NN-NAME.sql is the query behind the view NAME, in the SQL that DuckDB and Spark share.
// A view may use those that sort before it.
//
//go:embed views/*.sql
var viewFiles embed.FS

// manifestColumns are the keys of manifest.json that the traces view reads.
var manifestColumns = []string{
	"id STRING", "source STRING", "host STRING", "os STRING", "start TIMESTAMP", "duration_ns BIGINT",
	"handle_tracing BOOLEAN", "records BIGINT", "lost_events BIGINT", "lost_buffers BIGINT", "complete BOOLEAN",
}

// Dialect is all that differs between SQL engines: how files become views.
type Dialect struct {
	// escape turns a folder's path into a pattern that matches only that folder.
	escape func(folder string) string
	// tables defines a view for the manifests and for each table of the folders that match.
	tables func(patterns []string) []string
}

// The dialects.
var (
	DuckDB   = Dialect{duckDBPattern, duckDBTables}
	Spark    = Dialect{sparkPattern, sparkTables}
	Dialects = map[string]Dialect{"duckdb": DuckDB, "spark": Spark}
)

// Script is a list of statements.
type Script []string

// String ends each statement with a semicolon at the end of a line. In Spark's views, no other line ends so.
func (s Script) String() string { return strings.Join(s, ";\n\n") + ";\n" }

// Views defines every table and view over the given traces, which are absolute paths.
func (d Dialect) Views(folders []string) Script {
	patterns := make([]string, len(folders))
	for i, folder := range folders {
		patterns[i] = d.escape(filepath.ToSlash(folder))
	}
	return d.script(patterns)
}

// ViewsUnder is Views for whichever traces lie side by side at a URL or folder when the SQL is run.
func (d Dialect) ViewsUnder(location string) Script {
	return d.script([]string{strings.TrimRight(location, "/") + "/*"})
}

func (d Dialect) script(patterns []string) Script {
	statements := d.tables(patterns)
	for file, text := range sqlFiles(viewFiles) {
		_, name, _ := strings.Cut(file, "-")
		statements = append(statements, fmt.Sprintf("CREATE OR REPLACE TEMPORARY VIEW %s AS\n%s", name, text))
	}
	return statements
}

// sqlFiles yields each embedded file's name, less its folder and extension, and its text.
func sqlFiles(files embed.FS) iter.Seq2[string, string] {
	return func(yield func(name, text string) bool) {
		// Reading what is embedded cannot fail.
		paths, _ := fs.Glob(files, "*/*.sql")
		for _, p := range paths {
			text, _ := files.ReadFile(p)
			if !yield(strings.TrimSuffix(path.Base(p), ".sql"), strings.TrimSpace(string(text))) {
				return
			}
		}
	}
}

func duckDBText(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

// DuckDB cuts a pattern at a backslash on any OS, so one in a name is matched as no other printable character.
var duckDBPattern = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]", `\`, "[!]-~ -[]").Replace

func duckDBTables(patterns []string) []string {
	var folders, columns []string
	for _, p := range patterns {
		// The duckdb program drops carriage returns from its input.
		folders = append(folders, strings.ReplaceAll(duckDBText(p), "\r", "' || chr(13) || '"))
	}
	for _, c := range manifestColumns {
		name, kind, _ := strings.Cut(strings.Replace(c, "TIMESTAMP", "TIMESTAMPTZ", 1), " ")
		columns = append(columns, fmt.Sprintf("%q: %q", name, kind))
	}
	// read_json would refuse a byte-order mark.
	statements := []string{
		"CREATE OR REPLACE TEMPORARY MACRO trace_files(file) AS [folder || '/' || file FOR folder IN [\n  " + strings.Join(folders, ",\n  ") + "\n]]",
		"CREATE OR REPLACE TEMPORARY VIEW manifests AS\nSELECT unnest(from_json(ltrim(content, chr(65279)), '{" + strings.Join(columns, ", ") + "}'))\n" +
			"FROM read_text(trace_files('manifest.json'))",
	}
	for _, t := range trace.Tables() {
		statements = append(statements, fmt.Sprintf("CREATE OR REPLACE TEMPORARY VIEW %s AS\n%s", t.Name, duckDBTable(t)))
	}
	return statements
}

// sparkText also keeps Spark from taking ${name} for a variable.
func sparkText(s string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, "'", `\'`, "\n", `\n`, "\r", `\r`, "$", `\u0024`).Replace(s) + "'"
}

var hadoopSpecial = regexp.MustCompile(`[\\*?\[\]{},^]`)

func hadoopEscape(s string) string { return hadoopSpecial.ReplaceAllString(s, `\$0`) }

// sparkPattern names the scheme, since a cluster's default is not the local disk.
func sparkPattern(folder string) string {
	return "file:/" + strings.TrimPrefix(hadoopEscape(folder), "/")
}

func sparkTables(patterns []string) []string {
	statements := []string{fmt.Sprintf("CREATE OR REPLACE TEMPORARY VIEW manifests (%s)\nUSING json OPTIONS (path %s, multiLine true, mode 'FAILFAST')",
		strings.Join(manifestColumns, ", "), sparkText(inAny(patterns, "manifest.json")))}
	for _, t := range trace.Tables() {
		statements = append(statements, sparkTable(t, patterns)...)
	}
	return statements
}

// inAny matches file in any of the folders, as parent/{a/file,b/file}, since a Spark view takes a single path.
func inAny(folders []string, file string) string {
	if len(folders) == 1 {
		return folders[0] + "/" + file
	}
	parent := folders[0]
	for _, folder := range folders {
		for !strings.HasSuffix(parent, "/") || !strings.HasPrefix(folder, parent) {
			parent = parent[:len(parent)-1]
		}
	}
	var choices []string
	for _, folder := range folders {
		// Hadoop uses up one level of escapes when it expands braces that hold a slash.
		choices = append(choices, hadoopEscape(folder[len(parent):])+"/"+file)
	}
	return parent + "{" + strings.Join(choices, ",") + "}"
}
