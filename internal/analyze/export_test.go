package analyze

import (
	"context"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/trace"
)

// DiagnoseChanged diagnoses a trace as if each of its processes had done something more.
func DiagnoseChanged(r *trace.Reader, change func(*load.Process)) (*finding.Report, error) {
	d, err := prepare(context.Background(), r, Options{})
	if err != nil {
		return nil, err
	}
	for _, p := range d.Processes {
		change(p)
	}
	return d.report()
}
