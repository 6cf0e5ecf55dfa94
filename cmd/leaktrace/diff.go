package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/finding"
	"leaktrace/internal/output/diff"
	"leaktrace/internal/safe/plain"
	"leaktrace/trace"
)

func init() { register(newDiffCommand) }

type diffCommand struct {
	diagnosisFlags
	format string
}

func newDiffCommand() *cobra.Command {
	d := &diffCommand{format: "text"}
	cmd := &cobra.Command{
		Use:   "diff BEFORE AFTER",
		Short: "List the findings that are fixed, new and unchanged between two traces",
		Long: `Compare two traces of the same repro. A finding is fixed only if its code ran again and
released what it opened. One that AFTER neither shows nor disproves is unverified.`,
		Example: `  leaktrace diff leaktrace-before leaktrace-after
  leaktrace diff baseline.zip candidate --fail-on leak`,
		Args: cobra.ExactArgs(2),
		RunE: d.run,
	}
	choiceFlag(cmd, &d.format, "format", "the comparison's format", "text", "json")
	d.addTo(cmd)
	cmd.Flag("fail-on").Usage = "exit with status 3 on a new finding with this `VERDICT` or a worse one: leak, undisposed, unclear"
	return cmd
}

func (d *diffCommand) run(cmd *cobra.Command, args []string) error {
	if err := d.check(); err != nil {
		return err
	}
	if d.fails(finding.Plateau) {
		return usageErrorf("--fail-on plateau: diff compares only leak, undisposed and unclear findings")
	}
	before, err := d.diagnose(cmd, args[0], nil)
	if err != nil {
		return err
	}
	after, err := d.diagnose(cmd, args[1], before)
	if err != nil {
		return err
	}
	d.suppress.warnUnused(slices.Concat(before.Findings, after.Findings))
	result := diff.Compare(before, after, d.suppress.rules.Hides)
	if d.format == "json" {
		err = plain.JSON(cmd.OutOrStdout(), result)
	} else {
		err = result.WriteText(cmd.OutOrStdout())
	}
	if err != nil {
		return err
	}
	return d.gate(&finding.Report{Trace: after.Trace, Findings: result.New()})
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
