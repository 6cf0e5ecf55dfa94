package diff

import (
	"encoding/json"
	"fmt"
	"os"

	"leaktrace/internal/finding"
	"leaktrace/internal/safe/plain"
)

// ReadBaseline reads the output of `report --format json`.
func ReadBaseline(path string) (*finding.Report, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var saved struct {
		finding.Report
		Findings []struct {
			finding.Finding
			// A comparison needs no rule, and another release may have named one that this one does not know.
			Reason string `json:"reason"`
		} `json:"findings"`
	}
	if err := json.Unmarshal(plain.Decode(data), &saved); err != nil {
		return nil, fmt.Errorf("%s cannot be read as a JSON report: %w", path, err)
	}
	if saved.Findings == nil || saved.Trace.ID == "" {
		return nil, fmt.Errorf("%s is not a JSON report: make one with `leaktrace report TRACE --format json`", path)
	}
	for _, f := range saved.Findings {
		saved.Report.Findings = append(saved.Report.Findings, f.Finding)
	}
	return &saved.Report, nil
}
