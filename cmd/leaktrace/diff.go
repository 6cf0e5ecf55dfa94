package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/finding"
	"leaktrace/internal/output/diff"
	"leaktrace/internal/output/markdown"
	"leaktrace/internal/output/sarif"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/source/unpack"
	"leaktrace/internal/source/windows/bundle"
	"leaktrace/trace"
)

func init() { register(newDiffCommand) }

type diffCommand struct {
	diagnosisFlags
	format, output string
}

func newDiffCommand() *cobra.Command {
	d := &diffCommand{format: "text"}
	cmd := &cobra.Command{
		Use:   "diff BEFORE AFTER",
		Short: "Compare two traces, and say which findings are new, worse or fixed",
		Long: `Compare two traces of the same repro. A finding is fixed only if its code ran again and
released what it opened. If AFTER cannot show that, the finding is unverified.
BEFORE can also be a JSON report, which is small enough to commit.`,
		Example: `  leaktrace diff leaktrace-before leaktrace-after
  leaktrace diff baseline.json candidate --fail-on leak --format markdown -o leaks.md`,
		Args: cobra.ExactArgs(2),
		RunE: d.run,
	}
	choiceFlag(cmd, &d.format, "format", "the comparison's format", "text", "json", "markdown", "sarif")
	cmd.Flags().StringVarP(&d.output, "output", "o", "", "write to `FILE` instead of stdout")
	d.addTo(cmd)
	cmd.Flag("fail-on").Usage = "exit with status 3 if a new or worse finding has at least this `VERDICT` (leak, undisposed, unclear)"
	return cmd
}

func (d *diffCommand) run(cmd *cobra.Command, args []string) error {
	if err := d.check(); err != nil {
		return err
	}
	switch {
	case d.gate.Fails(finding.Plateau) || d.gate.Unclosed:
		return usageErrorf("--fail-on %s: diff compares only leak, undisposed and unclear findings", strings.Join(d.failOn, ","))
	case isJSONReport(args[1]):
		return usageErrorf("AFTER must be a trace, and %s is a JSON report, which cannot prove a fix", args[1])
	}
	if err := checkNotInput(d.output, args); err != nil {
		return err
	}
	before, err := d.baseline(cmd, args[0])
	if err != nil {
		return err
	}
	after, err := d.diagnose(cmd, args[1], before)
	if err != nil {
		return err
	}
	d.suppress.warnUnused(slices.Concat(before.Findings, after.Findings))
	result := diff.Compare(before, after, d.suppress.rules.Hides)
	write := func(w io.Writer) error { return d.write(w, result) }
	if d.output == "" {
		err = write(cmd.OutOrStdout())
	} else {
		err = writeFile(d.output, write)
	}
	if err != nil {
		return err
	}
	regressions := &finding.Report{Trace: after.Trace, Findings: result.Regressions()}
	d.gate.Mark(regressions)
	return d.enforce(regressions, d.output == "" && d.format == "text")
}

func (d *diffCommand) write(w io.Writer, result diff.Result) error {
	options := formatOptions{sources: d.symbols.sources}
	switch d.format {
	case "json":
		return plain.JSON(w, result)
	case "markdown":
		return markdown.Comparison(w, result, options.checkout())
	case "sarif":
		return sarif.Comparison(w, result, options.checkout())
	}
	return result.WriteText(w)
}

// isJSONReport leaves out the other JSON files that a TRACE can be.
func isJSONReport(path string) bool {
	head, err := unpack.Head(path)
	isJSON := err == nil && bytes.HasPrefix(bytes.TrimSpace(plain.Decode(head)), []byte("{"))
	return isJSON && !bundle.IsBundle(head) && filepath.Base(path) != "manifest.json"
}

func (d *diffCommand) baseline(cmd *cobra.Command, path string) (*finding.Report, error) {
	if isJSONReport(path) {
		return diff.ReadBaseline(path)
	}
	return d.diagnose(cmd, path, nil)
}

// diagnose asks for every route, since those of balanced sites are the proof of a fix.
// Before is nil for the first trace.
func (d *diffCommand) diagnose(cmd *cobra.Command, path string, before *finding.Report) (*finding.Report, error) {
	opened, err := openTraceWith(cmd, []string{path}, agent.Options{Derive: func(*trace.Reader) error { return nil }})
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	result, err := d.analyse(cmd.Context(), cmd, opened.Reader, analyze.Options{Detail: describe.Routes})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return result.Report, diff.CountObjects(result, cmp.Or(before, result.Report))
}
