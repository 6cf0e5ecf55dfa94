// Package profile writes a report in the format of `go tool pprof`.
package profile

import (
	"io"
	"math"

	"github.com/google/pprof/profile"

	"leaktrace/internal/finding"
	"leaktrace/internal/safe/plain"
)

// Write writes one sample for each distinct stack of each finding, whatever its verdict.
// pprof prints names to a terminal as they are, so they are escaped here.
func Write(w io.Writer, report *finding.Report) error {
	b := builder{
		Profile: &profile.Profile{
			SampleType: []*profile.ValueType{
				{Type: "outstanding", Unit: "count"},
				{Type: "opened", Unit: "count"},
				{Type: "finalized", Unit: "count"},
				{Type: "retained", Unit: "bytes"},
			},
			// One mapping that claims its names keeps pprof from looking for the traced program's files.
			Mapping:           []*profile.Mapping{{ID: 1, HasFunctions: true, HasFilenames: true, HasLineNumbers: true}},
			DefaultSampleType: "outstanding",
			DurationNanos:     report.Trace.DurationNanos,
		},
		locations: map[finding.Frame]*profile.Location{},
	}
	if !report.Trace.Start.IsZero() {
		b.TimeNanos = report.Trace.Start.UnixNano()
	}
	var coverage []string
	for _, c := range report.Coverage {
		coverage = append(coverage, finding.CoverageLines(c)...)
	}
	for _, note := range append(coverage, report.Notes...) {
		b.Comments = append(b.Comments, plain.Text(note))
	}
	for _, f := range report.Findings {
		b.addFinding(f)
	}
	return b.Write(w)
}

type builder struct {
	*profile.Profile
	locations map[finding.Frame]*profile.Location
}

func (b *builder) addFinding(f finding.Finding) {
	labels := map[string][]string{
		"verdict":  {string(f.Verdict)},
		"resource": {f.Resource},
		"type":     {plain.Text(f.Type)},
		"process":  {plain.Text(f.Process)},
		"finding":  {f.ID},
	}
	paths := f.Shares()
	retained := shareRetained(f, paths)
	for i, path := range paths {
		sample := &profile.Sample{
			Value:    []int64{path.Outstanding, path.Opened, path.Finalized, retained[i]},
			Label:    labels,
			NumLabel: map[string][]int64{"pid": {int64(f.PID)}},
		}
		frames := path.Frames
		if len(frames) == 0 {
			frames = []finding.Frame{{Function: "[" + f.Type + ", no stack]"}}
		}
		for _, frame := range frames {
			sample.Location = append(sample.Location, b.location(frame))
		}
		b.Sample = append(b.Sample, sample)
	}
}

// shareRetained splits a finding's bytes, which are known only in total, by what each path has outstanding.
func shareRetained(f finding.Finding, paths []finding.Path) []int64 {
	shares := make([]int64, len(paths))
	if f.RetainedBytes == nil {
		return shares
	}
	bytes, count := *f.RetainedBytes, int64(0)
	for _, path := range paths {
		count += path.Outstanding
	}
	for i, path := range paths {
		if count > 0 {
			shares[i] = int64(math.Round(float64(bytes) * float64(path.Outstanding) / float64(count)))
			bytes, count = bytes-shares[i], count-path.Outstanding
		}
	}
	shares[0] += bytes
	return shares
}

func (b *builder) location(frame finding.Frame) *profile.Location {
	if known := b.locations[frame]; known != nil {
		return known
	}
	name := plain.Text(frame.String())
	// No SystemName: pprof would take the name for a mangled one and cut out its <...> and (...).
	function := &profile.Function{ID: uint64(len(b.Function) + 1), Name: name, Filename: plain.Text(frame.File)}
	location := &profile.Location{
		ID:      uint64(len(b.Location) + 1),
		Mapping: b.Mapping[0],
		Line:    []profile.Line{{Function: function, Line: int64(frame.Line)}},
	}
	b.Function, b.Location = append(b.Function, function), append(b.Location, location)
	b.locations[frame] = location
	return location
}
