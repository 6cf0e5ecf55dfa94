package diff

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/finding"
	"leaktrace/internal/safe/plain"
)

// WriteText writes the comparison for a terminal.
func (r Result) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, r.Summary())
	for _, change := range r.Changes {
		fmt.Fprintf(out, "\n%-10s  %s  [%s]\n", strings.ToUpper(string(change.Status)), plain.Text(change.Title()), change.ID)
		for _, line := range append([]string{"before  " + change.Before.String(), "after   " + change.After.String(), change.Reason}, change.Caveats...) {
			fmt.Fprintf(out, "%12s%s\n", "", plain.Text(line))
		}
	}
	notes := append(finding.CoverageLines(r.Coverage...), r.Notes...)
	if len(notes) > 0 {
		fmt.Fprintln(out)
	}
	for _, note := range notes {
		fmt.Fprintln(out, plain.Text(note))
	}
	return out.Flush()
}

// Summary counts the changes of each status. It leaves out "worse" if none is.
func (r Result) Summary() string {
	counts := map[Status]int{}
	for _, change := range r.Changes {
		counts[change.Status]++
	}
	var parts []string
	for _, status := range statuses {
		if status != Worse || counts[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[status], status))
		}
	}
	if r.Suppressed > 0 {
		parts = append(parts, fmt.Sprintf("%d suppressed", r.Suppressed))
	}
	return strings.Join(parts, ", ")
}

// Title names the finding and its site.
func (c Change) Title() string {
	title := c.Subject.Kind()
	if c.Subject.Thing != "" {
		title = c.Subject.Noun(2)
	}
	title += " at " + cmp.Or(c.Site, "an unknown site")
	if len(c.Stack) > 0 && c.Stack[0].Position() != "" {
		title += " (" + c.Stack[0].Position() + ")"
	}
	if c.Subject.Caller != "" {
		title += ", called by " + c.Subject.Caller
	}
	return title
}

func (s *Side) String() string {
	if s == nil {
		return "not seen"
	}
	text := fmt.Sprintf("%s: %s of %s outstanding", s.Verdict, humanize.Comma(s.Outstanding), humanize.Comma(s.Opened))
	if s.Finalized > 0 {
		text += fmt.Sprintf(", %s finalized", humanize.Comma(s.Finalized))
	}
	text += ", in " + strings.Join(s.Processes, ", ")
	if s.Instances > 1 {
		text += fmt.Sprintf(" (%d processes)", s.Instances)
	}
	return text
}
