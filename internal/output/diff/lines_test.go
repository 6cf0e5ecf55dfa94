package diff

import (
	"fmt"
	"testing"

	"leaktrace/internal/finding"
)

// function has a line for each of lefts, which opens 200 and leaves that many.
func function(lefts ...int64) *finding.Report {
	var findings []finding.Finding
	for ordinal, left := range lefts {
		path, verdict := via("load<main", 200, left), finding.Balanced
		path.Ordinal = ordinal
		if left > 0 {
			verdict = finding.Leak
		}
		findings = append(findings, site(fmt.Sprint("line", ordinal), verdict, path))
	}
	return report(findings...)
}

func TestAnEditThatRenumbersLinesFixesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		before, after *finding.Report
		want          string
	}{
		"an open is added above the leak":  {function(50), function(0, 50), "[new with a caveat unverified]"},
		"an open is added above two":       {function(50, 50), function(0, 50, 50), "[new with a caveat unchanged with a caveat unverified]"},
		"an open above the leak goes":      {function(0, 50), function(50), "[new with a caveat unverified]"},
		"a fix, and a new leak above it":   {function(50), function(50, 0), "[unchanged with a caveat]"},
		"one of two lines is really fixed": {function(50, 50), function(0, 50), "[unchanged fixed]"},
		"a fix that adds an open":          {function(50), function(0, 0), "[fixed]"},
	} {
		var got []string
		for _, change := range Compare(c.before, c.after, nothing).Changes {
			got = append(got, string(change.Status))
			if len(change.Caveats) > 0 {
				got = append(got, "with a caveat")
			}
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}
