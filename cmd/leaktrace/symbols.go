package main

import (
	"github.com/spf13/cobra"

	"leaktrace/internal/analysis"
)

// symbolFlags says where symbols and sources are.
type symbolFlags struct{}

func (s *symbolFlags) addTo(*cobra.Command) {}

// resolver returns the symbols for one diagnosis.
func (s *symbolFlags) resolver(*cobra.Command) (analysis.Symbols, error) { return nil, nil }
