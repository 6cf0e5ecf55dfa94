package views

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/share/fleet"
	"leaktrace/trace"
)

var sparkTypes = sqlTypes{"timestamp": "TIMESTAMP", "map": "MAP<STRING, STRING>", "list": "ARRAY<%s>"}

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

func sparkSchema(columns []trace.Column) string {
	return " (" + sparkTypes.each(columns, "`NAME` TYPE") + ")"
}

func sparkTables(patterns []string, _ Set) Script {
	return sparkFileViews(func(file string) string { return sparkText(inAny(patterns, file)) })
}

// sparkFileViews takes a function that gives the quoted pattern of a file in every trace.
func sparkFileViews(pattern func(file string) string) Script {
	const readManifests = "\nUSING json OPTIONS (path %s, multiLine true, mode 'FAILFAST')"
	script := Script{createView + manifests + sparkSchema(manifestColumns) + fmt.Sprintf(readManifests, pattern("manifest.json"))}
	for _, t := range trace.Tables() {
		parts := sparkSchema(t.Columns) + fmt.Sprintf("\nUSING parquet OPTIONS (path %s)", pattern(partsOf(t)))
		if !t.Added {
			script = append(script, createView+t.Name+parts)
			continue
		}
		ownRows := fmt.Sprintf("SELECT * FROM %[1]s_files WHERE input_file_name() RLIKE '/%[1]s/[^/]*\\\\z'", t.Name)
		script = append(script, createView+t.Name+"_files"+parts, define(t.Name, ownRows))
	}
	return script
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

// unfitForSetting matches what would end a SET statement, or the quoted text that its value is put in.
var unfitForSetting = regexp.MustCompile("[\x00-\x1f'\"`;$\\\\*]|--")

// SparkStore is a store's two files of views. Spark lists a view's files when it is defined, so those of the traces are kept apart.
func SparkStore(location string) (summaries, traces Script) {
	setting := unfitForSetting.ReplaceAllStringFunc(hadoopEscape(location), func(text string) string {
		return fmt.Sprintf(`\u%04x`, text[0]) + text[1:]
	})
	summaries = Script{"-- The views of the summaries in this leaktrace store, for Spark. If you reach the store by another path, change this line.\n" +
		"SET leaktrace.store = " + setting}
	for _, table := range []string{fleet.Traces, fleet.Findings} {
		columns := traceColumns
		if table == fleet.Findings {
			columns = findingColumns()
		}
		schema := sparkSchema(append(summaryColumns(columns), trace.Column{Name: "part", Type: "string"}))
		summaries = append(summaries, fmt.Sprintf("%sstored_%s%s\nUSING parquet OPTIONS (path '${leaktrace.store}/fleet/%[2]s')", createView, table, schema))
	}
	ofSummaries, ofTraces := split()
	traces = sparkFileViews(func(file string) string { return "'${leaktrace.store}/*/" + file + "'" })
	traces[0] = "-- The views of the traces in this leaktrace store, for Spark. Load views-spark.sql first.\n" + traces[0]
	return append(summaries, Spark.queries(ofSummaries)...), slices.Concat(traces, Spark.queries(ofTraces))
}
