// Package views writes the SQL that makes views of traces and of a store's summaries, for DuckDB and for Spark.
package views

import (
	"embed"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"leaktrace/trace"
)

// Each file is a query in the SQL that DuckDB and Spark share, and may use the views that sort before it.
// Those in traces/ read the tables of traces, and those in fleet/ the summaries. One in named/ opens with its question.
//
//go:embed traces/*.sql fleet/*.sql named/*.sql
var files embed.FS

// Named is a ready-made query. It is also a view, whose name has underscores in place of hyphens.
type Named struct{ Question, SQL string }

// NamedQueries holds the ready-made queries by name.
var NamedQueries = func() map[string]Named {
	all := map[string]Named{}
	for _, q := range queriesIn("named") {
		question, _, _ := strings.Cut(strings.TrimPrefix(q.sql, "-- "), "\n")
		all[strings.ReplaceAll(q.name, "_", "-")] = Named{question, q.sql}
	}
	return all
}()

type query struct{ name, sql string }

func queriesIn(folder string) (queries []query) {
	// Reading what is embedded cannot fail.
	paths, _ := fs.Glob(files, folder+"/*.sql")
	for _, p := range paths {
		text, _ := files.ReadFile(p)
		name := strings.TrimLeft(strings.TrimSuffix(path.Base(p), ".sql"), "0123456789-")
		queries = append(queries, query{strings.ReplaceAll(name, "-", "_"), strings.TrimSpace(string(text))})
	}
	return queries
}

func allQueries() []query {
	return slices.Concat(queriesIn("traces"), queriesIn("fleet"), queriesIn("named"))
}

// These views read files, as do those that are named for a trace's tables.
const manifests, storedTraces, storedFindings = "manifests", "stored_traces", "stored_findings"

// Set holds the names of some views, and of all that they use.
type Set map[string]bool

// All is every view.
func All() Set {
	all := Set{manifests: true, storedTraces: true, storedFindings: true}
	for _, t := range trace.Tables() {
		all[t.Name] = true
	}
	for _, q := range allQueries() {
		all[q.name] = true
	}
	return all
}

var (
	word         = regexp.MustCompile(`(\w+)`)
	source       = regexp.MustCompile(`(?i)\b(?:from|join)\s+"?(\w+)`)
	readsCatalog = regexp.MustCompile(`(?i)\b(show|duckdb_\w+|information_schema|sqlite_\w+|pg_\w+|query|query_table)\b`)
)

// Likely is the views that follow FROM or JOIN in some SQL. It may miss one.
func Likely(sql string) Set { return matching(source, sql) }

// Mentioned is the views whose names are anywhere in some SQL. It may take a column for one.
func Mentioned(sql string) Set { return matching(word, sql) }

func matching(pattern *regexp.Regexp, sql string) Set {
	if readsCatalog.MatchString(sql) {
		return All()
	}
	set := Set{}
	set.addMatches(pattern, sql)
	for _, q := range slices.Backward(allQueries()) {
		if set[q.name] {
			set.addMatches(source, q.sql)
		}
	}
	return set
}

func (s Set) addMatches(pattern *regexp.Regexp, sql string) {
	for _, match := range pattern.FindAllStringSubmatch(sql, -1) {
		s[strings.ToLower(match[1])] = true
	}
}

// ReadsTraces is true if any of the views needs the files of traces.
func (s Set) ReadsTraces() bool {
	return s[manifests] || slices.ContainsFunc(trace.Tables(), func(t trace.Table) bool { return s[t.Name] })
}

// ReadsSummaries is true if any needs the summaries.
func (s Set) ReadsSummaries() bool { return s[storedTraces] || s[storedFindings] }

// split parts the views that need no trace from the rest.
func split() (ofSummaries, ofTraces Set) {
	ofSummaries, ofTraces = Set{storedTraces: true, storedFindings: true}, All()
	for _, q := range allQueries() {
		ofSummaries[q.name] = !Likely("FROM " + q.name).ReadsTraces()
	}
	for name := range ofTraces {
		ofTraces[name] = !ofSummaries[name]
	}
	return ofSummaries, ofTraces
}
