package site

import (
	"fmt"
	"slices"
	"strings"
)

// isFirstUse recognises a library that sets itself up, and keeps a handle or two by each of many routes. A leak takes one route again and again.
func (c *Cluster) isFirstUse() bool {
	const again = 3
	byRoute := map[string]int64{}
	for _, g := range c.Groups {
		if g.Outstanding > 0 {
			byRoute[g.route()] += g.Outstanding
		}
	}
	var repeated int64
	for _, n := range byRoute {
		if n >= again {
			repeated += n
		}
	}
	return c.Finalized == 0 && float64(c.Outstanding) >= c.least() && float64(repeated) < c.least()
}

// route names the calls from the site to the open. A library's site is its innermost frame, so there a few callers count too.
func (g *Group) route() string {
	const libraryFrames = 8
	outwards := 1
	if g.Author != ByProgram {
		outwards = libraryFrames
	}
	var route strings.Builder
	for _, f := range slices.Concat(g.inside, g.Path[:min(outwards, len(g.Path))]) {
		// The system's core and its drivers take routes of their own choosing.
		if !coreModule.MatchString(f.Module) && !strings.HasSuffix(strings.ToLower(f.Module), ".sys") {
			fmt.Fprintln(&route, Identity(f), f.Line)
		}
	}
	return route.String()
}
