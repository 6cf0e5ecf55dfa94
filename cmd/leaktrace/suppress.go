package main

import (
	"github.com/spf13/cobra"

	"leaktrace/internal/finding"
)

// suppressFlag hides known findings.
type suppressFlag struct{}

func (s *suppressFlag) addTo(*cobra.Command) {}

// load reads the rules, before any work is done.
func (s *suppressFlag) load() error { return nil }

func (s *suppressFlag) apply(*finding.Report) {}
