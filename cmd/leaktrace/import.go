package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"leaktrace/agent"
	"leaktrace/internal/share/pack"
	"leaktrace/trace"
)

func init() { register(newImportCommand) }

func newImportCommand() *cobra.Command {
	var s storing
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Turn .etl, .nettrace or .gcdump files, or archives of them, into a trace",
		Long: `Import reads recordings made by WPR, xperf, PerfView or dotnet-trace, and heap dumps, on any system.
It merges several ETL files as parts of one recording. It compares several .gcdump files of one
process, which you must give oldest first.

If FILE is already a trace, import copies it. That lets you zip, unzip, redact or label a trace.`,
		Example: `  leaktrace import handles.etl.zip -o orders
  leaktrace import orders -o case.zip --redact`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error { return runImport(cmd, &s, files) },
	}
	s.addTo(cmd)
	return cmd
}

func runImport(cmd *cobra.Command, s *storing, files []string) error {
	err := s.check(false)
	for _, report := range s.reports {
		err = cmp.Or(err, checkNotInput(report.path, files))
	}
	if err != nil {
		return err
	}
	line := newStatusLine(cmd)
	stem, _, _ := strings.Cut(filepath.Base(files[0]), ".")
	options := s.options(cmd, stem, line)
	options.Progress = line.importing
	if len(files) == 1 && (trace.Exists(files[0]) || pack.HoldsTrace(files[0])) {
		err = copyStored(cmd, files[0], options)
	} else {
		err = agent.Import(cmd.Context(), files, options)
	}
	line.clear()
	if err != nil && s.result != nil {
		err = fmt.Errorf("%w; what was read is in %s, marked incomplete", err, s.dir)
	}
	if err != nil {
		return errors.Join(err, s.handOver())
	}
	out := cmd.OutOrStdout()
	return cmp.Or(errors.Join(s.print(out), s.deliver(cmd.Context(), out)), s.enforce(s.result.Report, true))
}

// copyStored keeps the trace's id and its labels, and adds the new ones.
func copyStored(cmd *cobra.Command, path string, options agent.Options) error {
	opened, err := openTrace(cmd, path)
	if err != nil {
		return err
	}
	defer opened.Close()
	m, labels := opened.Manifest(), map[string]string{}
	maps.Copy(labels, m.Labels)
	maps.Copy(labels, options.Labels)
	m.Labels = labels
	if err := pack.Copy(cmd.Context(), opened.Reader, m, options.Dir, nil); err != nil {
		return err
	}
	copied, err := trace.Open(options.Dir)
	if err != nil {
		return err
	}
	return options.Derive(copied)
}
