package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"leaktrace/internal/share/fleet"
	"leaktrace/internal/share/query"
	"leaktrace/internal/share/views"
)

func init() { register(newQueryCommand) }

type queryCommand struct {
	sql, name, dialect, format string
	list                       bool
	filter                     *fleet.Filter
}

func newQueryCommand() *cobra.Command {
	q := &queryCommand{format: "table"}
	cmd := &cobra.Command{
		Use:   "query PATH... (--sql SQL | --name NAME | --list | --print-views DIALECT)",
		Short: "Run SQL over one trace or many, with DuckDB",
		Long: `Run SQL over one trace or many, with DuckDB. A PATH is a TRACE, a folder of traces, or a
store on this machine.

Every stored table is a view. The views handles, sites, outstanding and heap_types do the usual joins.
fleet_traces, fleet_findings and leaks read a store's summaries, and open none of its traces.
SHOW TABLES lists them all, and DESCRIBE their columns.`,
		Example: `  leaktrace query leaktrace-orders --name top-sites
  leaktrace query traces --name leaking-sites --since 7d --label service=orders
  leaktrace query traces --sql "SELECT host, site, outstanding FROM sites" --format csv
  leaktrace query traces --print-views spark > views.sql`,
		RunE: q.run,
	}
	cmd.Flags().StringVar(&q.sql, "sql", "", "run this `SQL`, and print the rows of its last statement")
	cmd.Flags().BoolVar(&q.list, "list", false, "list the ready-made queries")
	choiceFlag(cmd, &q.name, "name", "run the ready-made query `NAME`", slices.Sorted(maps.Keys(views.NamedQueries))...)
	choiceFlag(cmd, &q.format, "format", "how to print the rows", slices.Sorted(maps.Keys(query.Formats))...)
	choiceFlag(cmd, &q.dialect, "print-views", "print the views as SQL for your own tools; PATH may then be a store's URL",
		slices.Sorted(maps.Keys(views.Dialects))...)
	q.filter = filterFlags(cmd)
	cmd.MarkFlagsOneRequired("sql", "name", "list", "print-views")
	cmd.MarkFlagsMutuallyExclusive("sql", "name", "list", "print-views")
	return cmd
}

func (q *queryCommand) run(cmd *cobra.Command, paths []string) error {
	traces := &query.Fleet{
		Open: func(path string) (query.Opened, error) {
			o, err := openTrace(cmd, path)
			if err != nil {
				return query.Opened{}, err
			}
			return query.Opened{Reader: o.Reader, Temporary: o.Temporary(), Close: o.Close}, nil
		},
		Warn: newStatusLine(cmd).warn, Filter: *q.filter,
	}
	defer traces.Close()
	var err error
	switch {
	case q.list:
		for _, name := range slices.Sorted(maps.Keys(views.NamedQueries)) {
			fmt.Fprintf(cmd.OutOrStdout(), "%-16s %s\n", name, views.NamedQueries[name].Question)
		}
	case q.dialect != "":
		err = q.printViews(cmd, traces, paths)
	default:
		err = q.answer(cmd, traces, paths)
	}
	return err
}

func isURL(path string) bool { return strings.Contains(path, "://") }

func (q *queryCommand) answer(cmd *cobra.Command, traces *query.Fleet, paths []string) error {
	if len(paths) == 0 {
		return usageErrorf("name a trace, or a folder of traces")
	} else if slices.ContainsFunc(paths, isURL) {
		return usageErrorf("SQL runs over local traces: fetch a URL with `leaktrace download` first")
	}
	engine, err := query.DefaultEngine()
	if err != nil {
		return err
	}
	if err := traces.Add(paths); err != nil {
		return err
	}
	sql := cmp.Or(q.sql, views.NamedQueries[q.name].SQL)
	return query.Query{SQL: sql, Fleet: traces, Engine: engine, Format: query.Formats[q.format]}.Run(cmd.Context(), cmd.OutOrStdout())
}

func (q *queryCommand) printViews(cmd *cobra.Command, traces *query.Fleet, paths []string) error {
	dialect := views.Dialects[q.dialect]
	var script views.Script
	switch {
	case !q.filter.ChoosesAll() && (len(paths) == 0 || slices.ContainsFunc(paths, isURL)):
		return usageErrorf("--since and --label choose among local traces: for a store, load its views.sql and narrow chosen_findings")
	case len(paths) == 0:
		script = dialect.ViewsUnder("traces")
	case slices.ContainsFunc(paths, isURL):
		if len(paths) > 1 || strings.Contains(paths[0], "?") {
			return usageErrorf("give one URL alone, with no ? part: your own tool holds the store's options and credentials")
		}
		script = dialect.ViewsUnder(paths[0])
	default:
		if err := traces.Add(paths); err != nil {
			return err
		}
		folders, err := traces.LastingFolders()
		if err != nil {
			return err
		}
		script = dialect.Views(folders)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), script)
	return err
}
