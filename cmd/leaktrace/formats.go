package main

import (
	"io"
	"slices"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/output"
	"leaktrace/internal/output/page"
	"leaktrace/internal/output/profile"
)

// format is one way to write a report.
type format struct {
	name string
	// detail is what the format needs without --all.
	detail describe.Detail
	write  func(w io.Writer, result *analyze.Result, options output.TextOptions) error
}

var formats = []format{
	{"text", describe.Brief, func(w io.Writer, result *analyze.Result, options output.TextOptions) error {
		return output.Text(w, result.Report, options)
	}},
	{"json", describe.Listed, func(w io.Writer, result *analyze.Result, options output.TextOptions) error {
		return output.JSON(w, result.Report, options.All)
	}},
	{"html", describe.Listed, func(w io.Writer, result *analyze.Result, _ output.TextOptions) error {
		return page.Write(w, result.Report, result.Heaps)
	}},
	{"pprof", describe.Everything, func(w io.Writer, result *analyze.Result, _ output.TextOptions) error {
		if terminalWidth(w) > 0 {
			return usageErrorf("a pprof profile is binary: name a file for it, as in -o leaks.pprof")
		}
		return profile.Write(w, result.Report)
	}},
}

func formatNamed(name string) format {
	return formats[slices.IndexFunc(formats, func(f format) bool { return f.name == name })]
}
