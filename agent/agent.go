// Package agent runs one recording or one import: it starts the sources, wires them to the
// correlator and the writer, and leaves a finished trace.
package agent

import "leaktrace/trace"

// Options is what imports and recordings have in common.
type Options struct {
	// Dir is the trace's folder. It must be empty or absent, and is not made if nothing could be read.
	Dir string
	// KeepSurvivors stores events only for handles that stay open. The findings are the same.
	KeepSurvivors bool
	// Labels are stored in the manifest, for queries over many traces.
	Labels map[string]string
	// Progress, if set, is called a few times a second, from one goroutine.
	Progress func(Status)
	// Warn, if set, receives whatever limits the result.
	Warn func(message string)
	// Created, if set, is called once Dir holds this trace.
	Created func()
	// Derive, if set, takes the place of the step that writes the stacks and findings tables.
	Derive func(*trace.Reader) error
}

// Status is how far a recording or an import has come.
type Status struct {
	Records, Lost int64
	// Fraction runs from 0 to 1 for an import.
	Fraction float64
	// Handles is the system's count for a recording's targets, or -1 before the first sample.
	Handles int64
	// Site is where the most that a recording saw opened is still open, and SiteOpen how many that is.
	Site, SiteType string
	SiteOpen       int64
}
