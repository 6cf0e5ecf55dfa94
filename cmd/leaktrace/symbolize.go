package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/output"
	"leaktrace/internal/share/pack"
	"leaktrace/internal/symbolize/stacks"
)

func init() { register(newSymbolizeCommand) }

func newSymbolizeCommand() *cobra.Command {
	var s diagnosisFlags
	cmd := &cobra.Command{
		Use:   "symbolize TRACE",
		Short: "Write function names, files and lines into a trace",
		Long: `Symbolize stores names in a trace folder or its zip file, so that SQL sees them and later reports need no PDBs.
Run it again when more PDBs turn up: the names already stored are kept.`,
		Example: `  leaktrace symbolize leaktrace-orders --symbols C:\build`,
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runSymbolize(cmd, &s, args[0]) },
	}
	s.addTo(cmd)
	return cmd
}

func runSymbolize(cmd *cobra.Command, s *diagnosisFlags, path string) error {
	if err := s.check(); err != nil {
		return err
	}
	zipped := pack.HoldsTrace(path)
	if info, err := os.Stat(path); err == nil && !info.IsDir() && !zipped && filepath.Base(path) != "manifest.json" {
		return usageErrorf("%s is a file that is not yet a trace, so it cannot hold names: import it with --symbols", path)
	}
	opened, err := openTrace(cmd, path)
	if err != nil {
		return err
	}
	defer opened.Close()
	if opened.Recording() {
		return fmt.Errorf("%s is still being recorded: wait for its end, or use `leaktrace report --symbols`", path)
	}
	result, err := s.analyse(cmd.Context(), cmd, opened.Reader, analyze.Options{Detail: describe.Listed, Path: path})
	if err != nil {
		return err
	}
	if err := result.Save(); err != nil {
		return fmt.Errorf("storing the names: %w", err)
	}
	s.sift(result.Report)
	if zipped {
		if err := zipTrace(path, result); err != nil {
			return fmt.Errorf("storing the names: %w", err)
		}
	}
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "%s\n\n", coverage(result.Stacks.Locations))
	if err := output.Text(out, result.Report, output.TextOptions{Colour: wantsColour(out)}); err != nil {
		return err
	}
	return s.enforce(result.Report, true)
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
	return fmt.Sprintf("The stacks have %s addresses. Of those, %s have a function and %s have a line.",
		humanize.Comma(int64(len(locations))), humanize.Comma(functions), humanize.Comma(lines))
}
