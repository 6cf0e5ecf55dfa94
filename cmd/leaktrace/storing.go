package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/finding"
	"leaktrace/internal/output"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/safe/private"
	"leaktrace/trace"
)

// storing is what record and import share: they make a trace and end with its short report.
type storing struct {
	diagnosisFlags
	dir, keep string
	// report is set once the trace is finished.
	report *finding.Report
	// made is the outermost folder that will be made for the trace, or else the trace's own.
	made string
}

func (s *storing) addTo(cmd *cobra.Command) {
	s.keep = "all"
	cmd.Flags().StringVarP(&s.dir, "output", "o", "", "store the trace in `DIR`, which must be empty or absent (default: a new leaktrace-* folder)")
	choiceFlag(cmd, &s.keep, "keep", "survivors stores events only for handles open a minute or more; findings are the same", "all", "survivors")
	s.diagnosisFlags.addTo(cmd)
}

// options picks a fresh folder after stem if none was named, and diagnoses once for both the tables and the report.
func (s *storing) options(cmd *cobra.Command, stem string, line *statusLine) agent.Options {
	for n := 1; s.dir == ""; n++ {
		dir := strings.TrimSuffix(fmt.Sprintf("leaktrace-%s-%d", stem, n), "-1")
		if _, err := os.Lstat(dir); err != nil {
			s.dir = dir
		}
	}
	s.made = s.dir
	if absent := private.Absent(s.dir); len(absent) > 0 {
		s.made = absent[len(absent)-1]
	}
	return agent.Options{Dir: s.dir, KeepSurvivors: s.keep == "survivors", Warn: line.warn, Derive: func(r *trace.Reader) error {
		line.clear()
		// Ctrl-C is how a recording ends, so it must not cancel the report.
		result, err := s.analyse(context.WithoutCancel(cmd.Context()), cmd, r, analyze.Options{Detail: describe.Brief})
		if err != nil {
			return err
		}
		s.report = result.Report
		return result.Save()
	}}
}

// conclude prints the short report and the next command to type.
func (s *storing) conclude(out io.Writer) error {
	if s.report == nil {
		return nil
	}
	s.suppress.apply(s.report)
	if err := output.Text(out, s.report, output.TextOptions{Colour: wantsColour(out)}); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe trace is in %s. Next:\n  leaktrace report %s --format html -o report.html\n", plain.Text(s.dir), plain.Text(plain.Quote(s.dir)))
	return nil
}

// handOver gives a trace that was made under sudo to the user who asked for it.
func (s *storing) handOver() error {
	if !trace.Exists(s.dir) {
		return nil
	}
	return private.HandOver(s.made)
}
