package analyze_test

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/corpus"
	"leaktrace/internal/testkit/recordings"
)

// decides is true if some finding's verdict would be another without a rule.
func decides(rule judge.Rule, findings []finding.Finding) bool {
	return slices.ContainsFunc(findings, func(f finding.Finding) bool {
		var without []judge.Evidence
		for _, e := range f.Grounds {
			without = append(without, e.Without(rule))
		}
		return judge.Decide(without...).Verdict() != f.Verdict
	})
}

// Each rule is switched off in turn, over the golden reports, the scripted corpus, and a case for each rule that those lack.
func TestEveryRuleDecidesACase(t *testing.T) {
	t.Parallel()
	var findings []finding.Finding
	for _, c := range storedCases(t) {
		report, err := recordings.Replay(t.Context(), c.Archive(), t.TempDir())
		must(t, err)
		findings = append(findings, report.Findings...)
	}
	for _, v := range views[:5] {
		findings = append(findings, v.find(t, corpus.Generate(*seed, 2))...)
	}
	for rule, diagnose := range ruleCases {
		found := diagnose(t).Findings
		if len(found) == 0 || found[0].Reason != rule {
			t.Errorf("the case for %s gives %+v", rule, found)
		}
		findings = append(findings, found...)
	}
	// The first rule is what is left when none applies.
	for _, rule := range judge.Rules()[1:] {
		if !decides(rule, findings) {
			t.Errorf("no verdict changes without the rule %s: give it a case, or delete it", rule)
		}
	}
}

func storedCases(t *testing.T) []recordings.Case {
	cases, err := recordings.Cases()
	must(t, err)
	return slices.DeleteFunc(cases, func(c recordings.Case) bool { return !c.Stored() })
}

var update = flag.Bool("update", false, "rewrite the table of rules in docs/rules.md")

func TestTheManualPrintsTheRules(t *testing.T) {
	const header = "| Rule | Effect | It applies when |\n|---|---|---|\n"
	table := header
	for _, rule := range judge.Rules() {
		table += fmt.Sprintf("| `%s` | %s | %s |\n", rule, rule.Effect(), rule.When())
	}
	page := manualPage(t, "rules.md")
	printed := regexp.MustCompile(regexp.QuoteMeta(header) + `(\|.*\n)*`).FindString(page)
	if *update {
		must(t, os.WriteFile(manualPath("rules.md"), []byte(strings.Replace(page, printed, table, 1)), 0o644))
	} else if printed != table {
		t.Error("docs/rules.md does not print the table of rules; -update rewrites it")
	}
}

// Only describe copies a decision into a finding. The stages before it have no field for a verdict.
func TestOnlyADecisionSetsAVerdict(t *testing.T) {
	sets := regexp.MustCompile(`\bVerdict: +(w\.decision\.Verdict\(\)|string\(f\.Verdict\))?|\.Verdict(, [\w.]+)* = `)
	must(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range sets.FindAllSubmatch(source, -1) {
			if match[1] == nil {
				t.Errorf("%s sets a verdict: %s", path, match[0])
			}
		}
		return err
	}))
}
