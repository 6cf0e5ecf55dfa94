package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/symbolize/stacks"
)

func init() { register(newSymbolizeCommand) }

func newSymbolizeCommand() *cobra.Command {
	var s storing
	cmd := &cobra.Command{
		Use:   "symbolize TRACE",
		Short: "Write function names, files and lines into a trace",
		Long: `Symbolize stores names in a trace folder, so that SQL sees them and later reports need no PDBs.
Run it again when more PDBs turn up: the names already stored are kept.`,
		Example: `  leaktrace symbolize leaktrace-orders --symbols C:\build`,
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runSymbolize(cmd, &s, args[0]) },
	}
	s.diagnosisFlags.addTo(cmd)
	return cmd
}

func runSymbolize(cmd *cobra.Command, s *storing, path string) error {
	if err := s.check(); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() && filepath.Base(path) != "manifest.json" {
		return usageErrorf("%s is a file, and names can be stored only in a trace folder: import it with --symbols, or unzip it if it is a zipped trace", path)
	}
	opened, err := openTrace(cmd, path)
	if err != nil {
		return err
	}
	defer opened.Close()
	if opened.Recording() {
		return fmt.Errorf("%s is still being recorded: wait for its end, or use `leaktrace report --symbols`", path)
	}
	result, err := s.analyse(cmd.Context(), cmd, opened.Reader, analyze.Options{Detail: describe.Brief})
	if err != nil {
		return err
	}
	if err := result.Save(); err != nil {
		return fmt.Errorf("storing the names: %w", err)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%s\n\n", coverage(result.Stacks.Locations))
	s.dir, s.report = opened.Dir(), result.Report
	if err := s.conclude(cmd.OutOrStdout()); err != nil {
		return err
	}
	return s.gate(s.report)
}

func coverage(locations []*stacks.Location) string {
	var functions, lines int64
	for _, l := range locations {
		if l.Frames[0].Function != "" {
			functions++
		}
		if l.Frames[0].Line > 0 {
			lines++
		}
	}
	return fmt.Sprintf("Of %s places on the stacks, %s have a function and %s a line.",
		humanize.Comma(int64(len(locations))), humanize.Comma(functions), humanize.Comma(lines))
}
