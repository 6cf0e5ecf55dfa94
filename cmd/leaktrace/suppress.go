package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"leaktrace/internal/finding"
	"leaktrace/internal/output/suppress"
)

// suppressFlag hides known findings.
type suppressFlag struct {
	cmd   *cobra.Command
	paths []string
	rules suppress.Rules
}

func (s *suppressFlag) addTo(cmd *cobra.Command) {
	s.cmd = cmd
	cmd.Flags().StringArrayVar(&s.paths, "suppress", nil, "hide the findings that `FILE` lists, one a line, as in \"site: app.exe!load_*\" or \"id: 1f0c9a7d42be\"")
}

// load reads the rules, before any work is done.
func (s *suppressFlag) load() error {
	for _, path := range s.paths {
		rules, err := suppress.Load(path)
		if err != nil {
			return err
		}
		s.rules = append(s.rules, rules...)
	}
	return nil
}

// warnUnused points out rules that are mistyped, stale, or in need of symbols.
func (s *suppressFlag) warnUnused(findings []finding.Finding) {
	const mostWarnings = 5
	unused, line := s.rules.Unused(findings), newStatusLine(s.cmd)
	for i, rule := range unused {
		if i == mostWarnings {
			line.warn(fmt.Sprintf("%d more suppressions hid nothing", len(unused)-i))
			break
		}
		line.warn(fmt.Sprintf("%s, line %d, hid nothing: %s", rule.File, rule.Line, rule.Text))
	}
}
