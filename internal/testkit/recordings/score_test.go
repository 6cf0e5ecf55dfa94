package recordings

import (
	"testing"

	"leaktrace/internal/finding"
)

func TestScoreOfABug(t *testing.T) {
	source := []string{"Open(); // LEAK", "Open();"}
	at := func(line int, verdict finding.Verdict, count int64) finding.Finding {
		return finding.Finding{Verdict: verdict, Outstanding: count, Stack: []finding.Frame{{File: "/src/app.cs", Line: line}}}
	}
	bug := Bug{Verdicts: []finding.Verdict{finding.Leak}, Count: 20}
	c := Case{Program: &Program{Source: "dotnet/app.cs"}, Run: &Run{Bugs: []Bug{bug}}, Way: Launch}
	for name, test := range map[string]struct {
		listed []finding.Finding
		want   Outcome
	}{
		"the marked line":       {[]finding.Finding{at(1, finding.Leak, 20)}, Right},
		"a doubt beside it":     {[]finding.Finding{at(1, finding.Leak, 20), at(2, finding.Unclear, 9)}, Right},
		"a leak beside it":      {[]finding.Finding{at(1, finding.Leak, 20), at(2, finding.Leak, 9)}, FalseAlarm},
		"another line":          {[]finding.Finding{at(2, finding.Leak, 20)}, Vague},
		"another count":         {[]finding.Finding{at(1, finding.Leak, 21)}, Vague},
		"another verdict":       {[]finding.Finding{at(1, finding.Unclear, 20)}, Vague},
		"a leak with no stack":  {[]finding.Finding{{Verdict: finding.Leak, Outstanding: 20}}, Vague},
		"nothing that is shown": {nil, Silent},
	} {
		if got := c.scoreBugs(&finding.Report{}, test.listed, source); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestScoreOfAHealthyProgram(t *testing.T) {
	healthy := Case{Run: &Run{}}
	for verdict, want := range map[finding.Verdict]Outcome{
		finding.Leak: FalseAlarm, finding.Undisposed: FalseAlarm, finding.Unclear: UnclearOnHealthy, finding.Plateau: Right,
	} {
		report := finding.Report{Findings: []finding.Finding{{Verdict: verdict}}}
		report.Trace.Judgeable, report.Trace.Complete = true, true
		if got, err := healthy.Score(&report); got != want {
			t.Errorf("%s: got %s, want %s; error %v", verdict, got, want, err)
		}
	}
	if got, err := healthy.Score(&finding.Report{}); got != Vague {
		t.Errorf("with no verdict: got %s; error %v", got, err)
	}
}
