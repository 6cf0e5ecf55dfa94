package explain

import (
	"fmt"
	"slices"
	"strings"

	"leaktrace/internal/finding"
)

// doubtFirstUse recognises a library that sets itself up, and keeps a handle or two by each of many routes. A leak takes one route again and again.
func doubtFirstUse(_ *process, c *cluster) *ruling {
	const again = 3
	byRoute := map[string]int64{}
	for _, g := range c.groups {
		if g.outstanding > 0 {
			byRoute[g.route()] += g.outstanding
		}
	}
	var repeated int64
	for _, n := range byRoute {
		if n >= again {
			repeated += n
		}
	}
	if repeated >= c.groups[0].enough() {
		return nil
	}
	return &ruling{verdict: finding.Plateau}
}

// route names the calls from the site to the open. A library's site is its innermost frame, so there a few callers count too.
func (g *group) route() string {
	const libraryFrames = 8
	outwards := 1
	if g.author != byProgram {
		outwards = libraryFrames
	}
	var route strings.Builder
	for _, f := range slices.Concat(g.inside, g.path[:min(outwards, len(g.path))]) {
		// The system's core and its drivers take routes of their own choosing.
		if !coreModule.MatchString(f.Module) && !strings.HasSuffix(strings.ToLower(f.Module), ".sys") {
			fmt.Fprintln(&route, identity(f), f.Line)
		}
	}
	return route.String()
}
