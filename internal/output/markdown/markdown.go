// Package markdown writes a report or a comparison for a pull request's comment or a job's summary.
package markdown

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"leaktrace/internal/checkout"
	"leaktrace/internal/finding"
	"leaktrace/internal/output"
	"leaktrace/internal/output/diff"
)

// fullFindings and shownFrames keep a report within the 65,536 characters of a comment on GitHub.
const fullFindings, shownFrames = 20, 8

type writer struct {
	*bufio.Writer
	tree checkout.Tree
}

// Report writes the findings that are listed, or with all set every one.
func Report(to io.Writer, r *finding.Report, tree checkout.Tree, all bool) error {
	w := writer{bufio.NewWriter(to), tree}
	fmt.Fprintf(w, "## leaktrace\n\n%s.\n", prose(output.Summary(r)))
	shown := r.Findings
	if !all {
		shown = r.Listed()
	}
	findings, repeats := output.Distinct(shown)
	for i, f := range findings {
		if i < fullFindings {
			w.finding(f, repeats)
			continue
		}
		if i == fullFindings {
			fmt.Fprint(w, "\n### Also\n\n")
		}
		fmt.Fprintf(w, "- %s: %s, id %s\n", f.Label(), prose(f.Headline()), code(f.ID))
	}
	w.notes(output.Notes(r, shown, all))
	return w.Flush()
}

func (w writer) finding(f *finding.Finding, repeats output.Repeats) {
	fmt.Fprintf(w, "\n### %s: %s\n\n", strings.ToUpper(f.Label()), prose(f.Headline()))
	w.line(f)
	fmt.Fprintf(w, "- Evidence: %s\n", prose(f.Evidence))
	for _, detail := range output.Details(f, repeats) {
		fmt.Fprintf(w, "- %s: %s\n", strings.ToUpper(detail.Label[:1])+detail.Label[1:], code(detail.Text))
	}
	for _, caveat := range f.Caveats {
		fmt.Fprintf(w, "- Note: %s\n", prose(caveat))
	}
	if f.Advice != "" {
		fmt.Fprintf(w, "- **Next:** %s\n", prose(f.Advice))
	}
	fmt.Fprintf(w, "- Reason: %s\n- Id: %s\n", code(f.Reason.String()), code(f.ID))
	if len(f.Stack) > 1 {
		fmt.Fprint(w, "- Stack:\n")
		for _, frame := range f.Stack[:min(len(f.Stack), shownFrames)] {
			fmt.Fprintf(w, "  1. %s\n", code(strings.TrimSpace(frame.String()+" "+w.position(frame))))
		}
	}
}

// line gives the one to change.
func (w writer) line(f *finding.Finding) {
	if len(f.Stack) > 0 && f.Stack[f.Blamed()].File != "" {
		fmt.Fprintf(w, "- Line: %s\n", code(w.position(f.Stack[f.Blamed()])))
	}
}

func (w writer) position(frame finding.Frame) string {
	if !frame.Own || frame.File == "" {
		return frame.Position()
	}
	file, _ := w.tree.Find(frame.File)
	return fmt.Sprintf("%s:%d", file, frame.Line)
}

func (w writer) notes(notes []string) {
	if len(notes) > 0 {
		fmt.Fprint(w, "\n---\n")
	}
	for _, note := range notes {
		fmt.Fprintf(w, "\n%s\n", prose(note))
	}
}

// Comparison writes every change.
func Comparison(to io.Writer, r diff.Result, tree checkout.Tree) error {
	w := writer{bufio.NewWriter(to), tree}
	fmt.Fprintf(w, "## leaktrace\n\n%s.\n", r.Summary())
	for _, change := range r.Changes {
		fmt.Fprintf(w, "\n### %s: %s\n\n%s\n\n", strings.ToUpper(string(change.Status)), prose(change.Title()), prose(change.Reason))
		w.line(change.Subject)
		fmt.Fprintf(w, "- Before: %s\n- After: %s\n", prose(change.Before.String()), prose(change.After.String()))
		for _, caveat := range change.Caveats {
			fmt.Fprintf(w, "- Note: %s\n", prose(caveat))
		}
		fmt.Fprintf(w, "- Id: %s\n", code(change.ID))
	}
	w.notes(append(finding.CoverageLines(r.Coverage...), r.Notes...))
	return w.Flush()
}
