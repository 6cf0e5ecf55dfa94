// Package output renders a diagnosis as text or JSON. Its subpackages render the other formats.
package output

import (
	"encoding/json"
	"io"
	"slices"

	"leaktrace/internal/finding"
)

// JSON writes the findings that need attention, or with all set every one.
func JSON(w io.Writer, r *finding.Report, all bool) error {
	listed := *r
	listed.Findings = slices.DeleteFunc(append([]finding.Finding{}, r.Findings...), func(f finding.Finding) bool {
		return !all && !f.Verdict.NeedsAttention()
	})
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(listed)
}
