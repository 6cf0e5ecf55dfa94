package recordings

import (
	"os"
	"path"
	"slices"
	"strings"

	"leaktrace/internal/finding"
)

// Outcome is how a report compares with the true answer.
type Outcome string

// The outcomes.
const (
	// Right has a fair verdict at the line of each bug, and no other leak. Of a healthy program it lists nothing.
	Right Outcome = "right"
	// Vague lists something, but misses a bug's line, verdict or count. Of a healthy program it gives no verdict, or lacks the end.
	Vague Outcome = "vague"
	// Silent lists nothing for a program that leaks.
	Silent Outcome = "silent"
	// FalseAlarm has a leak or an undisposed site in a healthy program, or besides the true ones.
	FalseAlarm Outcome = "false-alarm"
	// UnclearOnHealthy lists an unclear site in a healthy program.
	UnclearOnHealthy Outcome = "unclear"
)

// Outcomes lists every outcome.
var Outcomes = []Outcome{Right, Vague, Silent, FalseAlarm, UnclearOnHealthy}

// Score compares a report on the case with its true answer.
func (c Case) Score(report *finding.Report) (Outcome, error) {
	listed := report.Listed()
	if len(c.Run.Bugs) == 0 {
		return scoreHealthy(report, listed), nil
	}
	text, err := os.ReadFile(SourcePath(c.Program.Source))
	if err != nil {
		return "", err
	}
	return c.scoreBugs(report, listed, strings.Split(string(text), "\n")), nil
}

func confident(f finding.Finding) bool { return f.Verdict != finding.Unclear }

func scoreHealthy(report *finding.Report, listed []finding.Finding) Outcome {
	switch {
	case slices.ContainsFunc(listed, confident):
		return FalseAlarm
	case len(listed) > 0:
		return UnclearOnHealthy
	case !report.Trace.Judgeable || !report.Trace.Complete:
		return Vague
	}
	return Right
}

func (c Case) scoreBugs(report *finding.Report, listed []finding.Finding, source []string) Outcome {
	if len(listed) == 0 {
		if !report.Trace.Judgeable && c.Run.Bugs[0].OrNoVerdict {
			return Right
		}
		return Silent
	}
	others := slices.Clone(listed)
	for _, bug := range c.Run.Bugs {
		i := slices.IndexFunc(listed, func(f finding.Finding) bool { return c.isPlaced(bug, f, source) && c.isJudged(bug, f) })
		if i < 0 {
			return Vague
		}
		others = slices.DeleteFunc(others, func(f finding.Finding) bool {
			return c.isPlaced(bug, f, source) || bug.Peer && f.ProcessKey != listed[i].ProcessKey
		})
	}
	if slices.ContainsFunc(others, confident) {
		return FalseAlarm
	}
	return Right
}

func (c Case) isJudged(bug Bug, f finding.Finding) bool {
	counted := bug.Count == 0 || c.Way == Attach || f.Outstanding+f.Finalized == bug.Count
	return counted && slices.Contains(bug.Verdicts, f.Verdict)
}

// isPlaced looks only at the lines in a finding's headline: its site, and the caller that it blames.
func (c Case) isPlaced(bug Bug, f finding.Finding, source []string) bool {
	if bug.Type != "" {
		return f.Type == bug.Type
	}
	if len(f.Stack) == 0 {
		return false
	}
	if bug.Library != "" && strings.HasPrefix(f.Stack[0].Function, bug.Library) {
		return true
	}
	pieces := bug.At
	if pieces == nil {
		pieces = []string{"LEAK"}
	}
	for _, frame := range []finding.Frame{f.Stack[0], f.Stack[f.Blamed()]} {
		if path.Base(frame.File) != path.Base(c.Program.Source) || frame.Line < 1 || frame.Line > len(source) {
			continue
		}
		if slices.ContainsFunc(pieces, func(piece string) bool { return strings.Contains(source[frame.Line-1], piece) }) {
			return true
		}
	}
	return false
}
