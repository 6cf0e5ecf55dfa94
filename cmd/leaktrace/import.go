package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"leaktrace/agent"
)

func init() { register(newImportCommand) }

func newImportCommand() *cobra.Command {
	var s storing
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Turn .etl, .nettrace or .gcdump files, or archives of them, into a trace",
		Long: `Import reads recordings made by WPR, xperf, PerfView or dotnet-trace, and heap dumps, on any system.
Files are told apart by content. Several ETL files are merged as parts of one recording,
and several .gcdump files of one process, oldest first, make a series.`,
		Example: "  leaktrace import handles.etl.zip -o orders",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			if err := s.check(); err != nil {
				return err
			}
			line := newStatusLine(cmd)
			stem, _, _ := strings.Cut(filepath.Base(files[0]), ".")
			options := s.options(cmd, stem, line)
			options.Progress = line.importing
			err := agent.Import(cmd.Context(), files, options)
			line.clear()
			err = cmp.Or(err, s.handOver())
			if err != nil && s.report != nil {
				return fmt.Errorf("%w; what was read is in %s, marked incomplete", err, s.dir)
			} else if err != nil {
				return err
			}
			return cmp.Or(s.conclude(cmd.OutOrStdout()), s.gate(s.report))
		},
	}
	s.addTo(cmd)
	return cmd
}
