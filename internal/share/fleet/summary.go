// Package fleet is a store's summary tables, which answer questions about many traces without opening any.
// They lie at fleet/TABLE/date=YYYY-MM-DD/, by the day in UTC on which a trace began.
package fleet

import (
	"bytes"
	"context"
	"path"
	"strings"
	"time"

	"leaktrace/internal/analyze"
	"leaktrace/internal/share/redact"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Folder holds the tables Traces and Findings.
const Folder, Traces, Findings = "fleet", "traces", "findings"

// Common is in the rows of both tables.
type Common struct {
	StartedMicros int64             `parquet:"started,timestamp(microsecond)"`
	Labels        map[string]string `parquet:"labels"`
	// Part is the name of the row's file. If several files have a trace, the one whose name sorts last counts.
	Part string `parquet:"part,dict"`
}

// Trace is a row of the table Traces.
type Trace struct {
	table.InTrace
	Host          string `parquet:"host,dict,optional"`
	OS            string `parquet:"os,dict,optional"`
	Source        string `parquet:"source,dict"`
	DurationNanos int64  `parquet:"duration_ns"`
	HandleTracing bool   `parquet:"handle_tracing"`
	Records       int64  `parquet:"records"`
	LostEvents    int64  `parquet:"lost_events"`
	LostBuffers   int64  `parquet:"lost_buffers"`
	Complete      bool   `parquet:"complete"`
	Common
}

// Finding is a row of the table Findings, which leaves out the balanced ones.
type Finding struct {
	table.Finding
	Common
}

// Table implements table.Row.
func (*Trace) Table() string { return Traces }

// Started is when the trace began.
func (c *Common) Started() time.Time { return time.UnixMicro(c.StartedMicros) }

func (c *Common) setPart(name string) { c.Part = name }
func (t *Trace) id() string           { return t.TraceID }
func (f *Finding) id() string         { return f.TraceID }

// Summary is the rows of any number of traces.
type Summary struct {
	Traces   []Trace
	Findings []Finding
}

// Add adds a trace's rows. m stands for its manifest, and may be the redacted one.
func (s *Summary) Add(ctx context.Context, r *trace.Reader, m trace.Manifest) error {
	findings, err := analyze.StoredFindings(ctx, r)
	if err != nil {
		return err
	}
	id, common := table.InTrace{TraceID: m.ID}, Common{StartedMicros: m.Start.UnixMicro(), Labels: m.Labels}
	s.Traces = append(s.Traces, Trace{
		InTrace: id, Host: m.Host, OS: m.OS, Source: m.Source, DurationNanos: m.DurationNanos, HandleTracing: m.HandleTracing,
		Records: m.Records, LostEvents: m.LostEvents, LostBuffers: m.LostBuffers, Complete: m.Complete, Common: common,
	})
	for _, f := range findings {
		f.InTrace = id
		s.Findings = append(s.Findings, Finding{f, common})
	}
	return nil
}

// File is one file of a table. Its Name starts from the store.
type File struct {
	Name string
	Data []byte
}

// Files encodes the summary as one part of each table. Traces comes last, since it vouches for Findings.
func (s *Summary) Files(day time.Time, part string) ([]File, error) {
	findings, err := encode(s.Findings, part)
	if err != nil {
		return nil, err
	}
	traces, err := encode(s.Traces, part)
	return []File{{path.Join(Partition(Findings, day), part), findings}, {path.Join(Partition(Traces, day), part), traces}}, err
}

// Summarize returns the files for one trace, which are the same each time. The redactor may be nil.
func Summarize(ctx context.Context, r *trace.Reader, redactor *redact.Redactor) ([]File, error) {
	m := r.Manifest()
	if redactor != nil {
		m = redactor.Manifest(m)
	}
	var s Summary
	if err := s.Add(ctx, r, m); err != nil {
		return nil, err
	}
	files, err := s.Files(m.Start, OwnPart(m.ID))
	if err != nil || redactor == nil {
		return files, err
	}
	var redacted bytes.Buffer
	findings := &files[0]
	err = redactor.Part(&redacted, Findings, bytes.NewReader(findings.Data), int64(len(findings.Data)))
	findings.Data = redacted.Bytes()
	return files, err
}

// Partition is the folder of one day of a table, from the store.
func Partition(table string, day time.Time) string {
	return path.Join(Folder, table, partitionName(day))
}

func partitionName(day time.Time) string { return "date=" + day.UTC().Format(time.DateOnly) }

// The parts of a trace's own sort after the merged ones, so a trace that is uploaded again overrides its merged rows.
const ownPrefix, mergedPrefix, extension = "trace-", "merged-", ".parquet"

// OwnPart names the file that holds only the trace with that id.
func OwnPart(id string) string { return ownPrefix + id + extension }

// OwnerOf returns the id in the name of an OwnPart.
func OwnerOf(part string) (id string, isOwn bool) {
	id, isOwn = strings.CutPrefix(strings.TrimSuffix(part, extension), ownPrefix)
	return id, isOwn && IsPart(part)
}

// IsMerged is true of the name of a file that Merge made.
func IsMerged(part string) bool { return IsPart(part) && strings.HasPrefix(part, mergedPrefix) }

// IsPart is false for whatever else lies in a partition, such as a file that is being written.
func IsPart(name string) bool {
	return strings.HasSuffix(name, extension) && (strings.HasPrefix(name, ownPrefix) || strings.HasPrefix(name, mergedPrefix))
}
