package analyze

import (
	"context"
	"errors"
	"slices"
	"time"

	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Save rewrites the trace's derived tables. The findings go last, and so vouch for the others.
func (r *Result) Save() error {
	if err := errors.Join(r.Stacks.Save(r.Trace), r.programs.Save()); err != nil {
		return err
	}
	return trace.Replace(r.Trace, r.findingRows)
}

// Saved reports whether a trace has its derived tables.
func Saved(r *trace.Reader) bool {
	return !slices.ContainsFunc(trace.Tables(), func(t trace.Table) bool { return t.Derived && !t.Added && len(r.Files(t.Name)) == 0 })
}

// Derive writes a trace's derived tables, with no symbols but those it already holds.
func Derive(ctx context.Context, r *trace.Reader) error {
	result, err := Run(ctx, r, Options{Detail: describe.Brief})
	if err != nil {
		return err
	}
	return result.Save()
}

// StoredFindings reads those in the findings table that are not balanced. What an older trace lacks, it works out afresh.
func StoredFindings(ctx context.Context, r *trace.Reader) (stored []table.Finding, err error) {
	err = trace.Scan(r, func(row *table.Finding) {
		if row.Verdict != string(finding.Balanced) {
			stored = append(stored, *row)
		}
	})
	saved := len(r.Files(new(table.Finding).Table())) > 0
	if err != nil || saved && (len(stored) == 0 || stored[0].Micros != 0) {
		return stored, err
	}
	result, err := Run(ctx, r, Options{Detail: describe.Brief})
	if err != nil {
		return nil, err
	}
	for fresh := range result.findingRows {
		i := slices.IndexFunc(stored, func(row table.Finding) bool { return row.Process == fresh.Process && row.ID == fresh.ID })
		if i >= 0 {
			stored[i].Outlook = fresh.Outlook
		} else if !saved && fresh.Verdict != string(finding.Balanced) {
			stored = append(stored, *fresh)
		}
	}
	return stored, nil
}

func (r *Result) findingRows(yield func(*table.Finding) bool) {
	processes := map[table.ProcessKey]*load.Process{}
	for _, p := range r.processes {
		processes[p.Process] = p
	}
	for i := range r.Report.Findings {
		f := &r.Report.Findings[i]
		row := findingRow(f, r.Report.Trace.Host)
		row.Outlook = outlookOf(f, processes[f.ProcessKey], r.Trace.Manifest())
		if !yield(row) {
			return
		}
	}
}

func findingRow(f *finding.Finding, host string) *table.Finding {
	row := &table.Finding{
		Owner: table.Owner{Process: f.ProcessKey, PID: f.PID}, ID: f.ID, Verdict: string(f.Verdict), Reason: f.Reason.String(), Resource: f.Resource,
		Type: f.Type, ProcessName: f.Process, Host: host, Site: f.Site, Opened: f.Opened, Outstanding: f.Outstanding,
		Finalized: f.Finalized, Evidence: f.Evidence, RootPath: f.RootPath,
	}
	if len(f.Stack) > 0 {
		row.File, row.Line = f.Stack[0].File, int32(f.Stack[0].Line)
	}
	if f.RetainedBytes != nil {
		row.RetainedBytes = *f.RetainedBytes
	}
	for _, path := range f.Paths {
		if path.Stack != 0 {
			row.Stacks = append(row.Stacks, int64(path.Stack))
		}
	}
	return row
}

func outlookOf(f *finding.Finding, p *load.Process, m trace.Manifest) table.Outlook {
	const century, leastSeconds = 100 * 365 * 24 * time.Hour, 0.001
	end := m.Start.Add(time.Duration(p.End))
	o := table.Outlook{Micros: end.UnixMicro(), EventType: f.EventType, PerHour: f.PerHour, Limit: f.Limit, ProcessExited: p.Exited}
	if len(f.Stack) > 0 {
		o.ModuleVersion = p.Versions[f.Stack[0].Module]
	}
	if launched := !p.Attached && len(m.Inputs) == 0; launched || p.Start > 0 {
		o.ProcessStarted = m.Start.Add(time.Duration(p.Start)).UnixMicro()
	}
	if f.SecondsToLimit != nil {
		// A zero would be stored as null.
		o.SecondsToLimit = max(*f.SecondsToLimit, leastSeconds)
		o.LimitMicros = end.Add(time.Duration(min(o.SecondsToLimit, century.Seconds()) * float64(time.Second))).UnixMicro()
	}
	return o
}
