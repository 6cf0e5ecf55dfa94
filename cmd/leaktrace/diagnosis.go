package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/finding"
	"leaktrace/internal/output"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/share/pack"
	"leaktrace/internal/share/redact"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/trace"
)

// diagnosisFlags are shared by the commands that diagnose a trace.
type diagnosisFlags struct {
	symbols      symbolFlags
	suppress     suppressFlag
	own, library []string
	failOn       []string
	gate         finding.Gate
}

func (d *diagnosisFlags) addTo(cmd *cobra.Command) {
	d.addWithoutGate(cmd)
	cmd.Flags().StringSliceVar(&d.failOn, "fail-on", nil, "exit with status 3 if a finding has this `VERDICT` or a worse one (leak, undisposed, unclear, plateau); unclosed fails on any handle that your code left open")
}

func (d *diagnosisFlags) addWithoutGate(cmd *cobra.Command) {
	d.symbols.addTo(cmd)
	d.suppress.addTo(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&d.own, "own", nil, "treat modules, namespaces or functions that match `PATTERN` as your code (* is any text)")
	flags.StringSliceVar(&d.library, "library", nil, "treat code that matches `PATTERN` as a library, and blame its caller")
}

// check finds faults in the flags before any work is done.
func (d *diagnosisFlags) check() (err error) {
	if d.gate, err = finding.ParseGate(d.failOn); err != nil {
		return exitError{statusUsage, err}
	}
	return d.suppress.load()
}

// analyse diagnoses a trace with the flags' symbols and ownership. It hides nothing: see sift.
func (d *diagnosisFlags) analyse(ctx context.Context, cmd *cobra.Command, r *trace.Reader, options analyze.Options) (*analyze.Result, error) {
	// Rules match on frames, and a gate prints them all, which a brief diagnosis leaves out.
	if len(d.suppress.rules)+len(d.failOn) > 0 && options.Detail == describe.Brief {
		options.Detail = describe.Listed
	}
	options.Owners = stacks.NewOwnership(d.own, d.library)
	options.Symbols = d.symbols.resolver(cmd)
	return analyze.Run(ctx, r, options)
}

// sift marks the findings that fail the gate, and takes out those that are suppressed.
func (d *diagnosisFlags) sift(report *finding.Report) {
	d.gate.Mark(report)
	d.suppress.warnUnused(report.Findings)
	d.suppress.rules.Apply(report)
}

// analyseCopy diagnoses a redacted copy, which it leaves in dir. It takes no symbols, which would bring paths back in.
func (d *diagnosisFlags) analyseCopy(ctx context.Context, r *trace.Reader, dir string, redactor *redact.Redactor, options analyze.Options) (*analyze.Result, error) {
	if err := pack.Copy(ctx, r, r.Manifest(), dir, redactor); err != nil {
		return nil, err
	}
	copied, err := trace.Open(dir)
	if err != nil {
		return nil, err
	}
	options.Owners = stacks.NewOwnership(d.own, d.library)
	result, err := analyze.Run(ctx, copied, options)
	if err == nil {
		d.gate.Mark(result.Report)
		d.suppress.rules.Apply(result.Report)
	}
	return result, err
}

// enforce applies --fail-on to a sifted report, and lists what fails unless that has been printed.
// A trace that could not have shown a failure does not pass.
func (d *diagnosisFlags) enforce(report *finding.Report, printed bool) error {
	failing, _ := output.Distinct(slices.DeleteFunc(report.Listed(), func(f finding.Finding) bool { return !f.FailsGate }))
	seesOpens := slices.ContainsFunc(report.Coverage, func(c finding.Coverage) bool { return c.SeesOpens })
	switch {
	case len(failing) > 0:
		lines := []string{"--fail-on matched " + english.Plural(len(failing), "finding", "")}
		for _, f := range failing {
			if !printed {
				lines = append(lines, plain.Text(fmt.Sprintf("  %s: %s  [%s]", f.Label(), f.Headline(), f.ID)))
			}
		}
		return exitError{statusMatched, errors.New(strings.Join(lines, "\n"))}
	case len(d.failOn) > 0 && !report.Trace.Judgeable:
		return errors.New("the gate fails, because this trace could not have shown a leak")
	case d.gate.Unclosed && !seesOpens:
		return errors.New("--fail-on unclosed cannot pass a trace that does not show who opened each handle. " +
			"That takes root on Linux or an elevated terminal on Windows, and a program that is not Python, Node.js or Java. Use --fail-on undisposed otherwise")
	}
	return nil
}
