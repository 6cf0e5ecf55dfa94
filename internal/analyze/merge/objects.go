package merge

import (
	"cmp"
	"regexp"
	"slices"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/resource"
)

// ownFirst puts the objects of a type of the program's own before those of the framework's.
func ownFirst(a, b *Cause) int {
	rank := func(c *Cause) int {
		if c.Growth != nil && !c.Growth.Own {
			return 1
		}
		return 0
	}
	return rank(a) - rank(b)
}

// joinFellows gives objects that no line is known to keep to the cause of others that they grow with.
func (m merger) joinFellows() {
	growing := detect.Filter(m.all, func(c *Cause) bool { return c.Growth != nil && c.Growth.Fellows != nil })
	unplaced := func(c *Cause) int {
		if c.merged || c.Site.Retains && c.Site.Group != nil {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(growing, func(a, b *Cause) int { return cmp.Or(unplaced(a)-unplaced(b), ownFirst(a, b), worseFirst(a, b)) })
	for i, c := range growing {
		if unplaced(c) == 0 || !c.Decision().Listed() {
			continue
		}
		for _, better := range growing[:i] {
			if slices.Contains(c.Growth.Fellows, better.ID) && better.Decision().Listed() {
				join(&better.Parts, c)
				break
			}
		}
	}
}

// overlapped matches what Windows' .NET pins for each socket, file or watcher that has asynchronous work.
var overlapped = regexp.MustCompile(`Overlapped|^System\.(Net\.Sockets|IO\.FileSystemWatcher)\.`)

// joinBuffers gives the GC handles that the framework keeps with each handle to the site of as many handles.
func (m merger) joinBuffers() {
	const mostPerHandle = 4
	for _, pins := range m.where(func(c *Cause) bool { return c.isListedSite(resource.GCHandle) && c.Main.Origin != frames.Program }) {
		if !overlapped.MatchString(pins.Held.TargetType) && !slices.ContainsFunc(pins.Main.Beneath(), overlapped.MatchString) {
			continue
		}
		owners := m.where(func(c *Cause) bool {
			n := c.Outstanding + c.Finalized
			return c.isListedSite(resource.Handle) && 2*(pins.Outstanding+pins.Finalized) >= n && pins.Outstanding <= (mostPerHandle+1)*n
		})
		if owners != nil {
			join(&slices.MinFunc(owners, worseFirst).Consequences, pins)
		}
	}
}
