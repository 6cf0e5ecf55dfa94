// Package output renders a diagnosis as text or JSON. Its subpackages render the other formats.
package output

import (
	"io"
	"slices"

	"leaktrace/internal/finding"
	"leaktrace/internal/safe/plain"
)

// JSON writes the findings that need attention, or with all set every one.
func JSON(w io.Writer, r *finding.Report, all bool) error {
	listed := *r
	listed.Findings = slices.DeleteFunc(append([]finding.Finding{}, r.Findings...), func(f finding.Finding) bool {
		return !all && !f.Listed()
	})
	for i := range listed.Findings {
		listed.Findings[i].Paths = listed.Findings[i].Routes()
	}
	listed.MissingSymbols = r.MissingFor(listed.Findings)
	return plain.JSON(w, listed)
}
