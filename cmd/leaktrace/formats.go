package main

import (
	"io"

	"leaktrace/internal/analysis"
	"leaktrace/internal/diagnose"
	"leaktrace/internal/heap"
	"leaktrace/internal/report"
	"leaktrace/internal/report/page"
	"leaktrace/internal/report/profile"
)

// format is one way to write a report.
type format struct {
	name string
	// detail is what the format needs without --all.
	detail diagnose.Detail
	write  func(w io.Writer, result *analysis.Result, options report.TextOptions) error
}

var formats = []format{
	{"text", diagnose.Brief, func(w io.Writer, result *analysis.Result, options report.TextOptions) error {
		return report.Text(w, result.Report, options)
	}},
	{"json", diagnose.Listed, func(w io.Writer, result *analysis.Result, options report.TextOptions) error {
		return report.JSON(w, result.Report, options.All)
	}},
	{"html", diagnose.Listed, func(w io.Writer, result *analysis.Result, _ report.TextOptions) error {
		heaps, err := heap.Open(result.Trace, result.Owners)
		if err != nil {
			return err
		}
		return page.Write(w, result.Report, heaps)
	}},
	{"pprof", diagnose.Everything, func(w io.Writer, result *analysis.Result, _ report.TextOptions) error {
		if terminalWidth(w) > 0 {
			return usageErrorf("a pprof profile is binary: name a file for it, as in -o leaks.pprof")
		}
		return profile.Write(w, result.Report)
	}},
}
