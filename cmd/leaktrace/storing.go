package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/output"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/safe/private"
	"leaktrace/internal/safe/scratch"
	"leaktrace/internal/share/pack"
	"leaktrace/internal/share/redact"
	"leaktrace/trace"
)

// storing is what record and import share: they make a trace and end with its short report.
type storing struct {
	diagnosisFlags
	redactFlags
	output, keep string
	labels       map[string]string
	reports      []reportFile
	redactor     *redact.Redactor
	// dir is the trace's folder: the output, or for a zip file one beside it, which survives a crash.
	dir string
	// made is the outermost folder that will be made for the trace, or else the trace's own.
	made string
	// result is set once the trace is finished.
	result *analyze.Result
}

func (s *storing) addTo(cmd *cobra.Command) {
	s.keep = "all"
	flags := cmd.Flags()
	flags.StringVarP(&s.output, "output", "o", "",
		"store the trace at `PATH`: a new or empty folder, or a .zip file that also holds the HTML report (default: a new leaktrace-* folder)")
	flags.Func("report", "also write the report to `FILE`, which ends in .txt, .json, .html, .md, .sarif or .pprof (repeatable)", func(text string) error {
		file, err := parseReportFile(text)
		s.reports = append(s.reports, file)
		return err
	})
	s.labels = labelsFlag(cmd, storeLabelUsage)
	choiceFlag(cmd, &s.keep, "keep", "which events to store: all, or only those of handles that stay open for a minute, which gives the same findings", "all", "survivors")
	s.redactFlags.addTo(cmd)
	s.diagnosisFlags.addTo(cmd)
}

func (s *storing) zipped() bool { return pack.IsZipName(s.output) }

// check finds faults in the flags before any work is done.
func (s *storing) check(uploads bool) (err error) {
	if s.redactFlags != (redactFlags{}) && !s.zipped() && !uploads {
		return usageErrorf("--redact applies only to a zip file or an upload, never to a trace folder: add -o FILE.zip, or give record --upload URL")
	}
	if _, err := os.Lstat(s.output); err == nil && s.zipped() {
		return fmt.Errorf("%s exists, and is never overwritten: choose another file with -o", s.output)
	}
	for _, file := range s.reports {
		folder := filepath.Dir(file.path)
		if _, err := os.Stat(folder); err != nil && !strings.HasPrefix(filepath.Clean(s.output)+string(filepath.Separator), folder+string(filepath.Separator)) {
			return usageErrorf("--report %s: there is no folder %s", file.path, folder)
		}
	}
	s.redactor, err = s.openRedactor()
	return cmp.Or(err, s.diagnosisFlags.check())
}

// detail is the most that any of the reports needs.
func (s *storing) detail() describe.Detail {
	detail := describe.Brief
	if s.zipped() || len(s.reports) > 0 {
		detail = describe.Listed
	}
	for _, file := range s.reports {
		if file.detail == describe.Everything {
			detail = file.detail
		}
	}
	return detail
}

// options picks a fresh folder after stem if none was named, and diagnoses once for both the tables and the report.
func (s *storing) options(cmd *cobra.Command, stem string, line *statusLine) agent.Options {
	for n := 1; s.output == ""; n++ {
		dir := strings.TrimSuffix(fmt.Sprintf("leaktrace-%s-%d", stem, n), "-1")
		if _, err := os.Lstat(dir); err != nil {
			s.output = dir
		}
	}
	if s.dir = s.output; s.zipped() {
		s.dir += ".partial"
	}
	s.made = s.dir
	if absent := private.Absent(s.dir); len(absent) > 0 {
		s.made = absent[len(absent)-1]
	}
	return agent.Options{Dir: s.dir, KeepSurvivors: s.keep == "survivors", Labels: s.labels, Warn: line.warn, Derive: func(r *trace.Reader) (err error) {
		line.clear()
		// Ctrl-C is how a recording ends, so it must not cancel the report.
		s.result, err = s.analyse(context.WithoutCancel(cmd.Context()), cmd, r, analyze.Options{Detail: s.detail(), Path: s.output})
		if err != nil {
			return err
		}
		return s.result.Save()
	}}
}

// print writes the short report.
func (s *storing) print(out io.Writer) error {
	if s.result == nil {
		return nil
	}
	s.sift(s.result.Report)
	return output.Text(out, s.result.Report, output.TextOptions{Colour: wantsColour(out)})
}

// deliver writes the files that were asked for, and says where the trace is. It follows print.
func (s *storing) deliver(ctx context.Context, out io.Writer) error {
	if s.result == nil {
		return s.handOver()
	}
	shared := s.result
	if s.redactor != nil && (s.zipped() || len(s.reports) > 0) {
		dir, err := scratch.Dir()
		if err != nil {
			return s.keepFolder(err)
		}
		defer scratch.Remove(dir)
		options := analyze.Options{Detail: s.detail(), Path: filepath.Base(s.output)}
		if shared, err = s.analyseCopy(context.WithoutCancel(ctx), s.result.Trace, dir, s.redactor, options); err != nil {
			return s.keepFolder(err)
		}
	}
	options := formatOptions{sources: s.symbols.sources}
	var failures error
	for _, file := range s.reports {
		failures = errors.Join(failures, writeFile(file.path, func(w io.Writer) error { return file.write(w, shared, options) }))
	}
	if !s.zipped() {
		fmt.Fprintf(out, "\nThe trace is in %s. Next:\n  leaktrace report %s --format html -o report.html\n", plain.Text(s.dir), plain.Text(plain.Quote(s.dir)))
		return errors.Join(failures, s.handOver())
	}
	if err := zipTrace(s.output, shared); err != nil {
		return errors.Join(failures, s.keepFolder(err))
	}
	fmt.Fprintf(out, "\n%s holds %s and its HTML report.\n", plain.Text(s.output), map[bool]string{false: "the trace", true: "the redacted trace"}[s.redactor != nil])
	return errors.Join(failures, private.HandOver(s.output), s.handOver(), os.RemoveAll(s.dir))
}

func zipTrace(file string, result *analyze.Result) error {
	return pack.Zip(file, result.Trace.Dir(), func(w io.Writer) error { return formatNamed("html").write(w, result, formatOptions{}) })
}

// keepFolder adds to a failure that the trace itself is safe.
func (s *storing) keepFolder(err error) error {
	return errors.Join(fmt.Errorf("%w\nThe trace is safe in %s, and `leaktrace import` takes that folder", err, s.dir), s.handOver())
}

// handOver gives a trace that was made under sudo to the user who asked for it.
func (s *storing) handOver() error {
	if !trace.Exists(s.dir) {
		return nil
	}
	return private.HandOver(s.made)
}
