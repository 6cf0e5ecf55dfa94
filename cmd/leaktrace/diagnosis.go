package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/trace"
)

// diagnosisFlags are shared by the commands that diagnose a trace.
type diagnosisFlags struct {
	symbols      symbolFlags
	suppress     suppressFlag
	own, library []string
	failOn       []string
}

func (d *diagnosisFlags) addTo(cmd *cobra.Command) {
	d.addWithoutGate(cmd)
	cmd.Flags().StringSliceVar(&d.failOn, "fail-on", nil, "exit with status 3 on a finding with this `VERDICT` or a worse one: leak, undisposed, unclear, plateau")
}

func (d *diagnosisFlags) addWithoutGate(cmd *cobra.Command) {
	d.symbols.addTo(cmd)
	d.suppress.addTo(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&d.own, "own", nil, "treat modules, namespaces or functions that match `PATTERN` as your code (* is any text)")
	flags.StringSliceVar(&d.library, "library", nil, "skip frames that match `PATTERN` when choosing the call site")
}

// check finds faults in the flags before any work is done.
func (d *diagnosisFlags) check() error {
	for _, verdict := range d.failOn {
		if v := finding.Verdict(strings.ToLower(verdict)); !slices.Contains(finding.Verdicts, v) || v == finding.Balanced {
			return usageErrorf("--fail-on %q: use leak, undisposed, unclear or plateau", verdict)
		}
	}
	return d.suppress.load()
}

// analyse diagnoses a trace with the flags' symbols and ownership. It hides nothing: see suppress.apply.
func (d *diagnosisFlags) analyse(ctx context.Context, cmd *cobra.Command, r *trace.Reader, options analyze.Options) (*analyze.Result, error) {
	// Rules match on frames, which a brief diagnosis leaves out.
	if len(d.suppress.rules) > 0 && options.Detail == describe.Brief {
		options.Detail = describe.Listed
	}
	options.Owners = stacks.NewOwnership(d.own, d.library)
	options.Symbols = d.symbols.resolver(cmd)
	return analyze.Run(ctx, r, options)
}

// fails reports whether --fail-on matches a verdict.
func (d *diagnosisFlags) fails(v finding.Verdict) bool {
	return slices.ContainsFunc(d.failOn, func(threshold string) bool {
		return v.Severity() >= finding.Verdict(strings.ToLower(threshold)).Severity()
	})
}

// gate applies --fail-on. A trace that could not have shown a leak does not pass it.
func (d *diagnosisFlags) gate(report *finding.Report) error {
	if i := slices.IndexFunc(report.Findings, func(f finding.Finding) bool { return d.fails(f.Verdict) }); i >= 0 {
		return exitError{statusMatched, fmt.Errorf("--fail-on matched a finding with the verdict %s", report.Findings[i].Verdict)}
	}
	if len(d.failOn) > 0 && !report.Trace.Judgeable {
		return errors.New("--fail-on cannot pass a trace that could not have shown a leak")
	}
	return nil
}
