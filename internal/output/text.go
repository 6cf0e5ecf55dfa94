package output

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
	"leaktrace/internal/safe/plain"
)

// TextOptions shapes the text report.
type TextOptions struct {
	// All lists every finding, each with its whole stack. Otherwise the text keeps to about a screen.
	All bool
	// Allocations adds the sites that allocate most.
	Allocations bool
	Colour      bool
}

// What one screen holds.
const (
	fullFindings  = 4
	briefFindings = 8
	shownPlateaus = 3
	shownOlder    = 3
	shownFrames   = 4
)

type text struct {
	*bufio.Writer
	TextOptions
	// repeats holds, for a finding that is shown, the same one in other processes.
	repeats map[*finding.Finding][]*finding.Finding
	shown   []finding.Finding
}

// ANSI styles.
const (
	bold   = "1"
	dim    = "2"
	red    = "1;31"
	yellow = "1;33"
	green  = "1;32"
	cyan   = "1;36"
)

// line escapes the whole line, so that no text from a trace reaches the terminal as anything else.
func (t *text) line(style, format string, args ...any) {
	s := strings.TrimRight(plain.Text(fmt.Sprintf(format, args...)), " ")
	if t.Colour && style != "" {
		s = "\x1b[" + style + "m" + s + "\x1b[0m"
	}
	fmt.Fprintln(t, s)
}

func (t *text) limit(n, screenful int) int {
	if t.All {
		return n
	}
	return min(n, screenful)
}

// Text writes the report for a terminal.
func Text(w io.Writer, r *finding.Report, options TextOptions) error {
	t := &text{Writer: bufio.NewWriter(w), TextOptions: options, repeats: map[*finding.Finding][]*finding.Finding{}}
	var attention, plateaus, rest []*finding.Finding
	for _, f := range t.distinct(r.Findings) {
		switch {
		case f.Verdict.NeedsAttention():
			attention = append(attention, f)
		case f.Noteworthy():
			plateaus = append(plateaus, f)
		default:
			rest = append(rest, f)
		}
	}
	t.headline(r, attention)
	if len(attention) == 0 && r.LeftOpen.Handles > 0 {
		t.line("", "%s --all lists them.", r.LeftOpen)
	}
	full := t.limit(len(attention), fullFindings)
	for _, f := range attention[:full] {
		t.shown = append(t.shown, *f)
		t.finding(f)
	}
	t.list("Also:", attention[full:], briefFindings)
	t.list("Start-up, pools or caches. If you ran the repro only once, repeat it: a leak keeps growing.", plateaus, shownPlateaus)
	if t.All {
		t.list("The rest:", rest, 0)
	}
	t.suspects(r.Suspects)
	t.older(r.Older)
	t.allocations(r.Allocations)
	t.notes(r)
	return t.Flush()
}

// distinct keeps the worst of each finding, so that one bug in many worker processes does not fill the screen.
func (t *text) distinct(all []finding.Finding) (distinct []*finding.Finding) {
	type identity struct {
		id      string
		verdict finding.Verdict
	}
	worst := map[identity]*finding.Finding{}
	for i := range all {
		f := &all[i]
		key := identity{f.ID, f.Verdict}
		// With neither a site nor a process's name, the same id means only the same type.
		if first := worst[key]; !t.All && first != nil && first.ProcessKey != f.ProcessKey && f.Site+f.Process != "" {
			t.repeats[first] = append(t.repeats[first], f)
		} else {
			worst[key], distinct = f, append(distinct, f)
		}
	}
	return distinct
}

func (t *text) headline(r *finding.Report, attention []*finding.Finding) {
	var tally []string
	for _, kind := range []struct {
		verdict finding.Verdict
		noun    string
	}{{finding.Leak, "leak"}, {finding.Undisposed, "undisposed site"}, {finding.Unclear, "unclear site"}} {
		others := slices.DeleteFunc(slices.Clone(attention), func(f *finding.Finding) bool { return f.Verdict != kind.verdict })
		if len(others) > 0 {
			tally = append(tally, english.Plural(len(others), kind.noun, ""))
		}
	}
	scope := fmt.Sprintf("(%s, %s records)", r.Scope(), humanize.Comma(r.Trace.Records))
	switch {
	case len(tally) > 0:
		t.line(bold, "Found %s %s", english.WordSeries(tally, "and"), scope)
	case !r.Trace.Judgeable:
		t.line(yellow, "No verdict: this trace cannot show whether anything leaks %s", scope)
	case r.Suppressed > 0:
		t.line(green, "Nothing found but what is suppressed %s", scope)
	default:
		t.line(green, "Result: no leak found in what was checked %s", scope)
	}
}

func (t *text) list(title string, findings []*finding.Finding, screenful int) {
	if len(findings) == 0 {
		return
	}
	t.line("", "")
	t.line(bold, "%s", title)
	shown := t.limit(len(findings), screenful)
	for _, f := range findings[:shown] {
		if f.Verdict == finding.Balanced {
			t.line("", "  %s: %s%s, %s  [%s]", f.Verdict, subject(f, f.Opened), prefixed(" ", place(f)), f.Evidence, f.ID)
		} else {
			t.shown = append(t.shown, *f)
			t.line("", "  %s: %s%s%s  [%s]", f.Verdict, subject(f, amount(f)), prefixed(" ", place(f)), prefixed(", and ", t.elsewhere(f)), f.ID)
		}
	}
	if shown < len(findings) {
		t.line(dim, "  and %s more (--all)", humanize.Comma(int64(len(findings)-shown)))
	}
}

func (t *text) suspects(suspects []finding.Suspect) {
	if len(suspects) == 0 {
		return
	}
	t.line("", "")
	t.line(bold, finding.SuspectsTitle)
	for i, s := range suspects {
		if first := suspects[0].PID; first != suspects[len(suspects)-1].PID && (i == 0 || s.PID != suspects[i-1].PID) {
			t.line("", "In %s:", finding.ProcessName(s.Process, s.PID))
		}
		if t.line("", "  %s", s); len(s.RootPath) > 0 {
			t.line(dim, "    %s", strings.Join(s.RootPath, " → "))
		}
	}
}

func (t *text) older(older []finding.Older) {
	// Every process has its standard streams and a few more.
	if !slices.ContainsFunc(older, func(o finding.Older) bool { return t.All || o.Count >= judge.MinForSite }) {
		return
	}
	t.line("", "")
	t.line(bold, "Open since before the trace, so with no site. A large count may be the leak so far.")
	shown := t.limit(len(older), shownOlder)
	for _, o := range older[:shown] {
		t.line("", "  %s %s in %s%s", humanize.Comma(o.Count), o.Type, finding.ProcessName(o.Process, o.PID), prefixed(": ", names(o.Names, 2)))
	}
	if shown < len(older) {
		t.line(dim, "  and %d smaller groups (--all)", len(older)-shown)
	}
}

func (t *text) allocations(sites []finding.AllocationSite) {
	if !t.Allocations {
		return
	}
	t.line("", "")
	if len(sites) == 0 {
		t.line(bold, "No allocation by the program's own code was recorded.")
		return
	}
	t.line(bold, "Top allocating sites:")
	for _, s := range sites {
		count := english.Plural(int(s.Count), "object", "")
		if s.Sampled {
			count = "estimated from " + english.Plural(int(s.Count), "sample", "")
		}
		t.line("", "  %9s  %s in %s, %s", humanize.IBytes(uint64(s.Bytes)), s.Type, s.Site, count)
	}
}

func (t *text) notes(r *finding.Report) {
	notes := finding.CoverageLines(r.Coverage...)
	if t.All {
		notes = nil
		for _, c := range r.Coverage {
			notes = append(notes, finding.CoverageLines(c)...)
		}
	}
	notes = append(notes, r.Notes...)
	if r.Suppressed > 0 {
		notes = append(notes, fmt.Sprintf("Suppressions hid %s.", english.Plural(r.Suppressed, "finding", "")))
	}
	missing := r.MissingFor(t.shown)
	for _, m := range missing[:t.limit(len(missing), shownOlder)] {
		notes = append(notes, fmt.Sprintf("No symbols for %s%s: %s", m.Module, prefixed(", which needs ", m.PDB), m.Reason))
	}
	if slices.ContainsFunc(missing, func(m finding.MissingSymbols) bool { return !strings.Contains(m.Reason, "--symbols") }) {
		notes = append(notes, "Name a folder or a server that has the PDBs with --symbols to get functions and lines.")
	}
	if len(notes) > 0 {
		t.line("", "")
	}
	for _, note := range notes {
		t.line("", "%s", note)
	}
}

func prefixed(prefix, s string) string {
	if s == "" {
		return ""
	}
	return prefix + s
}
