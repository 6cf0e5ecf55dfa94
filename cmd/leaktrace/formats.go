package main

import (
	"io"

	"leaktrace/internal/analysis"
	"leaktrace/internal/diagnose"
	"leaktrace/internal/report"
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
}
