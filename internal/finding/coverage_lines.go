package finding

import (
	"fmt"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/resource"
)

// CoverageLines says what was checked in some processes, and then what was not.
func CoverageLines(all ...Coverage) []string {
	return slices.Concat(CheckedLines(all), GapLines(all))
}

// CheckedLines has a sentence for each set of processes in which the same things were checked.
func CheckedLines(all []Coverage) (lines []string) {
	groups := groupChecks(all, func(c Coverage) []Check { return c.Checked })
	slices.SortStableFunc(groups, func(a, b checkGroup) int { return len(b.processes) - len(a.processes) })
	for _, g := range groups {
		line := fmt.Sprintf("Checked in %s: %s.", among(all, g.processes), english.WordSeries(g.whats, "and"))
		if g.dotnetOnly && len(g.processes) < len(all) {
			line += " These checks apply only to .NET programs."
		}
		lines = append(lines, line)
	}
	return lines
}

// GapLines says what was not checked, why not, and which command would check it.
func GapLines(all []Coverage) (lines []string) {
	anyChecked := slices.ContainsFunc(all, func(c Coverage) bool { return len(c.Checked) > 0 })
	if len(all) == 1 && !anyChecked {
		lines = append(lines, "Nothing could be checked in "+all[0].name()+".")
	} else if len(all) > 1 && !anyChecked {
		lines = append(lines, fmt.Sprintf("Nothing could be checked in any of the %d processes.", len(all)))
	}
	groups := groupChecks(all, func(c Coverage) []Check { return c.NotChecked })
	// A gap in time comes first, since it limits all the rest.
	slices.SortStableFunc(groups, func(a, b checkGroup) int { return min(1, len(a.first.Resource)) - min(1, len(b.first.Resource)) })
	for _, g := range groups {
		lines = append(lines, g.gapLine(all))
	}
	return lines
}

// checkGroup is some checks that read alike, and the processes that have them all.
type checkGroup struct {
	whats []string
	// processes are positions in the list of coverage, and first is the check as the first of them has it.
	processes []int
	first     Check
	// The other processes may have another reason, and need another command.
	reasonsDiffer, commandsDiffer bool
	dotnetOnly                    bool
}

func groupChecks(all []Coverage, checksOf func(Coverage) []Check) (groups []checkGroup) {
	var singles []checkGroup
	for process, c := range all {
		for _, check := range checksOf(c) {
			i := slices.IndexFunc(singles, func(g checkGroup) bool { return g.first.What == check.What })
			if i < 0 {
				i = len(singles)
				singles = append(singles, checkGroup{whats: []string{check.What}, first: check, dotnetOnly: resource.Named(check.Resource).Managed})
			}
			g := &singles[i]
			g.processes = append(g.processes, process)
			g.reasonsDiffer = g.reasonsDiffer || check.Reason != g.first.Reason
			g.commandsDiffer = g.commandsDiffer || check.Command != g.first.Command
		}
	}
	for _, single := range singles {
		if i := slices.IndexFunc(groups, single.readsLike); i >= 0 {
			groups[i].whats = append(groups[i].whats, single.first.What)
			groups[i].dotnetOnly = groups[i].dotnetOnly && single.dotnetOnly
		} else {
			groups = append(groups, single)
		}
	}
	return groups
}

func (g checkGroup) readsLike(other checkGroup) bool {
	sameReason := g.first.Reason == other.first.Reason && g.reasonsDiffer == other.reasonsDiffer
	sameCommand := g.first.Command == other.first.Command && g.commandsDiffer == other.commandsDiffer
	return sameReason && sameCommand && slices.Equal(g.processes, other.processes)
}

func (g checkGroup) gapLine(all []Coverage) string {
	line := "Not checked"
	if len(g.processes) < len(all) {
		line += " in " + among(all, g.processes)
	}
	line += ": " + english.WordSeries(g.whats, "and") + "."
	example := all[g.processes[0]].name()
	switch reason := g.first.Reason; {
	case g.reasonsDiffer:
		line += fmt.Sprintf(" For %s, %s.", example, reason)
	case reason != "":
		initial, size := utf8.DecodeRuneInString(reason)
		line += " " + string(unicode.ToUpper(initial)) + reason[size:] + "."
	}
	switch {
	case g.first.Command == "":
		return line
	case g.commandsDiffer:
		return fmt.Sprintf("%s To check %s, run `%s`.", line, example, g.first.Command)
	}
	return fmt.Sprintf("%s To check, run `%s`.", line, g.first.Command)
}

// among reads "orders.exe (pid 4312)", "all 34 processes" or "2 of the 34 processes".
func among(all []Coverage, some []int) string {
	switch {
	case len(some) == 1:
		return all[some[0]].name()
	case len(some) < len(all):
		return fmt.Sprintf("%d of the %d processes", len(some), len(all))
	case len(all) == 2:
		return "both processes"
	}
	return fmt.Sprintf("all %d processes", len(all))
}

func (c Coverage) name() string { return ProcessName(c.Process, c.PID) }
