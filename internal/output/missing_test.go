package output

import (
	"fmt"
	"strings"
	"testing"

	"leaktrace/internal/finding"
)

func TestAMissingPDBIsMentionedOnlyWithItsFinding(t *testing.T) {
	var report finding.Report
	add := func(module string, verdict finding.Verdict) {
		stack := []finding.Frame{{Module: module, Own: true}}
		report.Findings = append(report.Findings, finding.Finding{ID: module, Site: module, Verdict: verdict, Outstanding: 500, Stack: stack})
		report.MissingSymbols = append(report.MissingSymbols, finding.MissingSymbols{Module: module, PDB: module + ".pdb"})
	}
	add("leaking", finding.Leak)
	for i := range 20 {
		add(fmt.Sprintf("pool%02d", i), finding.Plateau)
	}
	report.MissingSymbols = append(report.MissingSymbols[:1], report.MissingSymbols[20])

	var text, json, all strings.Builder
	if err := Text(&text, &report, TextOptions{}); err != nil {
		t.Fatal(err)
	}
	if err := JSON(&json, &report, false); err != nil {
		t.Fatal(err)
	}
	if err := JSON(&all, &report, true); err != nil {
		t.Fatal(err)
	}
	for _, brief := range []string{text.String(), json.String()} {
		if !strings.Contains(brief, "leaking.pdb") || strings.Contains(brief, "pool19") {
			t.Errorf("a report that leaves out the last plateau says:\n%s", brief)
		}
	}
	if !strings.Contains(all.String(), "pool19.pdb") {
		t.Errorf("a report of everything says:\n%s", &all)
	}
}
