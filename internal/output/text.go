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

// PlateauHint heads a list of plateaus.
const PlateauHint = "A plateau looks like start-up, a pool or a cache. If you ran the repro only once, repeat it: a leak keeps growing."

// AllocationsHint goes with a list of allocating sites.
const AllocationsHint = "The figures are rough estimates, unless the program was recorded with --allocations exact."

type text struct {
	*bufio.Writer
	TextOptions
	repeats Repeats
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
	t := &text{Writer: bufio.NewWriter(w), TextOptions: options}
	var attention, failing, plateaus, rest []*finding.Finding
	var findings []*finding.Finding
	if t.All {
		for i := range r.Findings {
			findings = append(findings, &r.Findings[i])
		}
	} else {
		findings, t.repeats = Distinct(r.Findings)
	}
	for _, f := range findings {
		switch {
		case f.Verdict.NeedsAttention():
			attention = append(attention, f)
		case f.FailsGate:
			failing = append(failing, f)
		case f.Noteworthy():
			plateaus = append(plateaus, f)
		default:
			rest = append(rest, f)
		}
	}
	outcome, style := outcomeOf(r, slices.Concat(attention, failing))
	t.line(style, "%s %s", outcome, scopeOf(r))
	// The count includes what is suppressed, which --all would not list.
	if len(attention)+len(failing) == 0 && r.LeftOpen.Handles > 0 && r.Suppressed == 0 && !t.All {
		t.line("", "%s That alone does not show a leak. --all lists them.", r.LeftOpen)
	}
	full := t.limit(len(attention), fullFindings)
	for _, f := range attention[:full] {
		t.shown = append(t.shown, *f)
		t.finding(f)
	}
	also := attention[full:]
	lastFailing := 0
	for i, f := range also {
		if f.FailsGate {
			lastFailing = i + 1
		}
	}
	t.list("Also:", also, max(briefFindings, lastFailing))
	for _, f := range failing {
		t.shown = append(t.shown, *f)
		t.finding(f)
	}
	t.list(PlateauHint, plateaus, shownPlateaus)
	if t.All {
		t.list("The rest:", rest, 0)
	}
	t.suspects(r.Suspects)
	t.older(r.Older)
	t.allocations(r.Allocations)
	t.notes(r)
	return t.Flush()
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
			t.line("", "  %s: %s%s, %s  [%s]", f.Verdict, f.Subject(f.Opened), prefixed(" ", f.Place()), f.Evidence, f.ID)
		} else {
			t.shown = append(t.shown, *f)
			t.line("", "  %s: %s%s  [%s]", f.Verdict, f.Headline(), prefixed(", and ", t.repeats.Elsewhere(f)), f.ID)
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
	t.line(bold, "These handles were opened before the recording, so they have no site. A large count may be a leak.")
	shown := t.limit(len(older), shownOlder)
	for _, o := range older[:shown] {
		t.line("", "  %s %s in %s%s", humanize.Comma(o.Count), o.Type, finding.ProcessName(o.Process, o.PID), prefixed(": ", finding.NamesText(o.Names, 2)))
	}
	if shown < len(older) {
		t.line(dim, "  and %d more (--all)", len(older)-shown)
	}
}

func (t *text) allocations(sites []finding.AllocationSite) {
	if !t.Allocations {
		return
	}
	t.line("", "")
	if len(sites) == 0 {
		t.line(bold, "No allocation by your code was recorded.")
		return
	}
	t.line(bold, "These sites allocate most. "+AllocationsHint)
	for _, s := range sites {
		count := english.Plural(int(s.Count), "object", "")
		if s.Sampled {
			count = "estimated from " + english.Plural(int(s.Count), "sample", "")
		}
		t.line("", "  %9s  %s in %s, %s", humanize.IBytes(uint64(s.Bytes)), s.Type, s.Site, count)
	}
}

// Notes are the sentences that end a report, in which some findings were shown. With all set, none is left out.
func Notes(r *finding.Report, shown []finding.Finding, all bool) []string {
	notes := finding.CoverageLines(r.Coverage...)
	if all {
		notes = nil
		for _, c := range r.Coverage {
			notes = append(notes, finding.CoverageLines(c)...)
		}
	}
	notes = append(notes, r.Notes...)
	if r.Suppressed > 0 {
		notes = append(notes, fmt.Sprintf("Suppressions hid %s.", english.Plural(r.Suppressed, "finding", "")))
	}
	missing := r.MissingFor(shown)
	for i, m := range missing {
		if i == shownOlder && !all {
			break
		}
		notes = append(notes, fmt.Sprintf("No symbols for %s%s: %s", m.Module, prefixed(", which needs ", m.PDB), m.Reason))
	}
	if slices.ContainsFunc(missing, func(m finding.MissingSymbols) bool { return !strings.Contains(m.Reason, "--symbols") }) {
		notes = append(notes, "To get functions and lines, use --symbols to name a folder or a server that has the PDBs.")
	}
	return notes
}

func (t *text) notes(r *finding.Report) {
	notes := Notes(r, t.shown, t.All)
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
