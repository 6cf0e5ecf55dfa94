// Package detect turns each kind of evidence into candidates. A detector states facts, and never a verdict.
package detect

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// Candidate is something that may leak. It is a value, and nothing changes it once its detector has returned it.
type Candidate struct {
	Kind     *resource.Kind
	Type, ID string
	Evidence []judge.Evidence

	Opened, Outstanding, Finalized int64
	// Lasting counts, among timers whose state is unknown, those that were seen to outlive their first period.
	Lasting int64

	// One of these four is set, and says what was seen.
	Cluster *Cluster
	Growth  *Growth
	Total   *Total
	Stall   *Stall
	// Main is the cluster's group that did the most harm.
	Main *frames.Group
	// Repeats is the cluster whose things these are, seen in another way.
	Repeats *Cluster

	Site Site
	Held Held
	// Bug is the kind of mistake, and Owner the type to dispose, if they are known.
	Bug       *resource.Bug
	Owner     string
	Neighbour *Neighbour
}

// Site is the place to change. Its Group is nil if there is none.
type Site struct {
	*frames.Group
	Inference Inference
	// Count is how many things the line made, if it was inferred from that. Others are the lines that fit less well, or equally.
	Count  int64
	Others []Maker
	// Callee is the function that the line calls, if its code says so and no stack does.
	Callee string
	// Retains is true of the line that keeps objects, as against the one that allocates them.
	Retains bool
	// MadeAt is where the things were made, if that is another line.
	MadeAt *finding.Frame
	// Related lists the lines that allocate the objects, and what grows with them.
	Related []frames.Line
}

// Inference is how a site is known if no event places the leak itself.
type Inference uint8

// The inferences.
const (
	NotInferred Inference = iota
	FromTarget            // it allocated the targets of GC handles
	FromOwner             // it made the objects for which a library opens them
	FromCode              // no other call in the program's code fits
	FromArming            // it armed as many timers as the heap gained
)

// Maker is an allocation site, and how many objects it made. The count is 0 for a line that is known only from its code.
type Maker struct {
	// Group is the first of its stacks, and so has lost the fewest frames to the JIT.
	*frames.Group
	Count int64
}

// Held is what a heap snapshot shows of a candidate. Bytes is nil without one.
type Held struct {
	TargetType string
	RootPath   []string
	Bytes      *int64
	Snapshot   int32
	// Handles are its GC handles, of which Later were made after the snapshot. ByTarget is true if only their targets set them apart.
	Handles  []table.HandleID
	Later    int64
	ByTarget bool
	// Armed counts its timers that are still in the runtime's queues.
	Armed int64
}

// Growth is the objects that grow for one cause, named for the type at the top of what grows.
type Growth struct {
	Type  string
	Own   bool
	Shape Shape
	// Counts has a span for each of Snapshots. For a Buffer it is in bytes.
	Snapshots []heap.Snapshot
	Counts    series.Series
	// Through is the collection or delegate type in which the objects pile up, if any, and Holder is the type or root that holds that.
	Through, Holder string
	// Field is the one to look at: Holder, or a field of the program's own that leads there. It is empty if none is known.
	Field  string
	Stacks heap.Stacks
	// Fellows are the ids of the candidates that grow in the same holder, or whose objects these refer to or are referred to by.
	Fellows []string
	// Parts are other types that grow with them, the largest first. Wrappers counts the SafeHandles and their like among all.
	Parts    []finding.Part
	Wrappers int64
}

// Shape is a usual way to keep objects alive, as a finding names it.
type Shape string

// The shapes.
const (
	Other      Shape = ""
	Event      Shape = "event"      // a delegate list whose subscriptions are never removed
	Collection Shape = "collection" // a list, dictionary, queue or array that is only added to
	Chain      Shape = "chain"      // objects that link to one another
	Timer      Shape = "timer"      // timers that stay in the runtime's queue
	GCHandle   Shape = "gchandle"   // a GC handle for each object
	Async      Shape = "async"      // calls of an async method that never end
	Buffer     Shape = "buffer"     // one array that is replaced by ever larger ones
)

// Stall is a finalizer that does not return, or a queue that none is working through.
type Stall struct {
	// Collections counts those that passed while one finalizer ran. It is 0 if none is known to.
	Collections int32
	Queued      []Candidate
}

// With adds a fact to the evidence from one source.
func (c Candidate) With(source judge.Source, rule judge.Rule, applies bool) Candidate {
	if applies {
		c.Evidence = slices.Clone(c.Evidence)
		for i, e := range c.Evidence {
			c.Evidence[i] = e.With(rule, e.Source == source)
		}
	}
	return c
}

// Decision is what the judge would make of the candidate alone.
func (c *Candidate) Decision() judge.Decision { return judge.Decide(c.Evidence...) }

// IsListedSite is true of a cluster of one kind that needs attention.
func (c *Candidate) IsListedSite(kind *resource.Kind) bool {
	return c.Kind == kind && c.Cluster != nil && c.Decision().Listed()
}

// IsWrappers is true of SafeHandles and their like that are known only as objects.
func (c *Candidate) IsWrappers() bool { return c.Main != nil && c.Main.Objects }

// Blames is true of the line that a candidate leads with, and of the one that opened its things.
func (c *Candidate) Blames(line frames.Line) bool {
	return line.Function != "" && (line == c.Site.Line() || line == c.Main.Line())
}

// HandlesInObjects is how many of the system's handles a candidate can hold with no event for them, at a time.
func (c *Candidate) HandlesInObjects(nanos int64) (n int64) {
	switch {
	case c.Stall != nil:
		for _, queued := range c.Stall.Queued {
			n += queued.HandlesInObjects(nanos)
		}
	case c.Growth != nil && c.Growth.Wrappers > 0:
		// The count is carried on from the last snapshot, at the pace that the snapshots show.
		first, last := c.Growth.Counts[0], c.Growth.Counts.Last()
		later := float64(max(0, nanos-last.End)) / float64(max(1, last.End-first.End))
		n = c.Growth.Wrappers + int64(later*float64(c.Growth.Wrappers*c.Growth.Counts.Rise())/float64(last.Open))
	}
	return n
}

// Similar is true of two counts that could be of the same things.
func Similar(a, b int64) bool { return max(a-b, b-a) <= max(a, b)/8+1 }

// Filter returns those to keep, in a slice of their own.
func Filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, each := range all {
		if keep(each) {
			kept = append(kept, each)
		}
	}
	return kept
}

// NewID hashes names only, never a pid, an address with a name, or a line.
func NewID(kind, typeName string, site ...string) string {
	sum := sha256.Sum256([]byte(kind + "\x00" + typeName + "\x00" + strings.Join(site, "\x00")))
	return hex.EncodeToString(sum[:6])
}
