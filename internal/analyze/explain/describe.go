package explain

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/finding"
)

// findingID hashes names only, never a pid, an address with a name, or a line.
func findingID(p *process, c *cluster, main *group) string {
	parts := []string{main.siteName()}
	for depth := 1; depth <= c.blame && depth < len(main.path); depth++ {
		parts = append(parts, identity(main.path[depth]))
	}
	if c.rest {
		parts = append(parts, "other callers")
	}
	if main.siteName() == "" || !main.path[0].Own {
		parts = append(parts, strings.ToLower(p.name))
	}
	return hashID(main.Resource, main.label, parts...)
}

func hashID(kind, typeName string, site ...string) string {
	sum := sha256.Sum256([]byte(kind + "\x00" + typeName + "\x00" + strings.Join(site, "\x00")))
	return hex.EncodeToString(sum[:6])
}

// describe fills in the stack and the paths, and with whole set their frames and the curve.
func (it *item) describe(whole bool) {
	if it.main == nil {
		it.Stack = append([]finding.Frame{}, it.Stack...)
		return
	}
	shown := it.main.path
	if !whole {
		shown = shown[:min(1, len(shown))]
	}
	it.Stack = copyFrames(shown)
	for _, g := range it.groups {
		path := finding.Path{Stack: g.Stack, Opened: g.opened, Outstanding: g.outstanding, Finalized: g.finalized}
		if whole {
			path.Frames = copyFrames(g.path)
		}
		it.Paths = append(it.Paths, path)
	}
	if whole && it.Curve == nil {
		it.Curve = it.points()
	}
}

func copyFrames(path []*finding.Frame) []finding.Frame {
	frames := make([]finding.Frame, len(path))
	for i, f := range path {
		frames[i] = *f
	}
	return frames
}

func (it *item) points() []finding.Point {
	if it.main.objects {
		return it.process.finalizerTeeth(it.groups)
	}
	return it.process.points(it.groups)
}

func (it *item) peak() int64 {
	var peak int64
	for _, point := range it.points() {
		peak = max(peak, point.Peak)
	}
	return peak
}

const shownNames = 5

// topNames lists the commonest names among survivors. A Process handle is named after the process that it keeps.
func topNames(groups []*group) []finding.Name {
	counts := map[string]int64{}
	for _, g := range groups {
		for name, n := range g.names {
			counts[name] += n
		}
		for _, kept := range g.keeps {
			name := cmp.Or(kept.name, fmt.Sprint("pid ", kept.PID))
			if kept.exited {
				name += " (exited)"
			}
			counts[name]++
		}
	}
	var names []finding.Name
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	}) {
		if names = append(names, finding.Name{Name: name, Count: counts[name]}); len(names) == shownNames {
			break
		}
	}
	return names
}
