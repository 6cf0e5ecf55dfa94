package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/checkout"
	"leaktrace/internal/output"
	"leaktrace/internal/output/markdown"
	"leaktrace/internal/output/page"
	"leaktrace/internal/output/profile"
	"leaktrace/internal/output/sarif"
	"leaktrace/internal/safe/atomicfile"
	"leaktrace/internal/safe/private"
)

// format is one way to write a report.
type format struct {
	name, extension string
	// detail is what the format needs without --all.
	detail describe.Detail
	write  func(w io.Writer, result *analyze.Result, options formatOptions) error
}

type formatOptions struct {
	output.TextOptions
	// sources is the folder of --source, if that was given.
	sources string
}

func (o formatOptions) checkout() checkout.Tree { return checkout.Around(cmp.Or(o.sources, ".")) }

var formats = []format{
	{"text", ".txt", describe.Brief, func(w io.Writer, result *analyze.Result, options formatOptions) error {
		return output.Text(w, result.Report, options.TextOptions)
	}},
	{"json", ".json", describe.Listed, func(w io.Writer, result *analyze.Result, options formatOptions) error {
		return output.JSON(w, result.Report, options.All)
	}},
	{"html", ".html", describe.Listed, func(w io.Writer, result *analyze.Result, _ formatOptions) error {
		return page.Write(w, result.Report, result.Heaps)
	}},
	{"markdown", ".md", describe.Listed, func(w io.Writer, result *analyze.Result, options formatOptions) error {
		return markdown.Report(w, result.Report, options.checkout(), options.All)
	}},
	{"sarif", ".sarif", describe.Listed, func(w io.Writer, result *analyze.Result, options formatOptions) error {
		return sarif.Report(w, result.Report, options.checkout())
	}},
	{"pprof", ".pprof", describe.Everything, func(w io.Writer, result *analyze.Result, _ formatOptions) error {
		if terminalWidth(w) > 0 {
			return usageErrorf("a pprof profile is binary: name a file for it, as in -o leaks.pprof")
		}
		return profile.Write(w, result.Report)
	}},
}

func formatNamed(name string) format {
	return formats[slices.IndexFunc(formats, func(f format) bool { return f.name == name })]
}

// reportFile is one --report.
type reportFile struct {
	format
	path string
}

// parseReportFile takes FORMAT=FILE, or a FILE whose extension tells the format.
func parseReportFile(text string) (reportFile, error) {
	for _, f := range formats {
		if path, named := strings.CutPrefix(text, f.name+"="); named && path != "" {
			return reportFile{f, path}, nil
		}
	}
	var extensions []string
	for _, f := range formats {
		if strings.EqualFold(filepath.Ext(text), f.extension) {
			return reportFile{f, text}, nil
		}
		extensions = append(extensions, f.extension)
	}
	return reportFile{}, fmt.Errorf("end the name in one of %s, or write FORMAT=FILE", strings.Join(extensions, " "))
}

// writeFile replaces a file only once its content is whole. A new one is private to the user who asked for it.
func writeFile(path string, write func(io.Writer) error) error {
	isNew := len(private.Absent(path)) > 0
	err := atomicfile.Replace(path, 0o600, write)
	if err == nil && isNew {
		return private.HandOver(path)
	}
	return err
}

// checkNotInput refuses an output file that is one of the inputs.
func checkNotInput(output string, inputs []string) error {
	for _, path := range inputs {
		input, _ := os.Stat(path)
		if written, err := os.Stat(output); err == nil && os.SameFile(input, written) {
			return usageErrorf("writing to %s would overwrite the input", output)
		}
	}
	return nil
}
