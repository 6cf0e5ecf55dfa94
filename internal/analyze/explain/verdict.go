package explain

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

func newItem(p *site.Process, verdict finding.Verdict, kind, typeName string) *item {
	return &item{process: p, Finding: finding.Finding{Verdict: verdict, Resource: kind, Type: typeName, PID: p.PID, Process: p.Name, ProcessKey: p.Process.Process}}
}

// conclude turns a judged cluster into a finding.
func (f *Facts) conclude(p *site.Process, c *site.Cluster) *item {
	// The stack shown is the one that did the most harm.
	main := slices.MaxFunc(c.Groups, func(a, b *site.Group) int {
		return cmp.Or(cmp.Compare(a.Outstanding+a.Finalized, b.Outstanding+b.Finalized), cmp.Compare(a.Opened, b.Opened))
	})
	it, words := newItem(p, c.Verdict(), main.Resource, main.Label), reasons[c.Reason]
	it.cluster, it.main, it.Site, it.TargetType = c, main, main.Site(), main.TargetType
	it.Opened, it.Outstanding, it.Finalized = c.Opened, c.Outstanding, c.Finalized
	it.Inferred, it.ID = main.Attribution == table.FromTarget && !main.Objects && it.Site != "", findingID(p, c, main)
	leftInWindow := f.Window != nil && c.Outstanding > 0 && main.Author == site.ByProgram
	if leftInWindow && !it.Verdict.NeedsAttention() {
		it.Verdict, words = finding.Unclear, oneWindow
	}
	it.RuntimeOwned = main.RuntimeOwned
	if it.RuntimeOwned && it.Verdict.NeedsAttention() && !mayKeepThreads(c) {
		it.Verdict, words = finding.Plateau, keptByRuntime
	}
	if caller := main.FrameAt(c.Blame); c.Blame > 0 && caller != nil && it.Verdict.NeedsAttention() {
		it.Caller = caller.String()
	}
	if it.Verdict != finding.Balanced {
		for _, point := range it.points() {
			it.Peak = max(it.Peak, point.Peak)
		}
		it.Call, it.Names, it.Caveats = main.Call(), topNames(c.Groups), f.caveats(it)
	}
	if main.Ordinal > 0 && it.Verdict.NeedsAttention() {
		it.MethodID, it.ID = it.ID, hashID(it.Resource, it.ID, strconv.Itoa(main.Ordinal))
	}
	it.words, it.Evidence, it.ReleaseUnseen = words, it.evidence()+words.because, main.Objects && !f.sawRelease(p)
	it.advise()
	if it.Verdict == finding.Leak {
		it.forecast()
	}
	return it
}

// mayKeepThreads reports whether the runtime's own handles suggest that the program holds on to Thread objects.
// A program cannot close such handles, so a close by the finalizer is normal. They matter only if they survive
// collections, or if they pile up at one of the program's lines and no collection has run to test them.
func mayKeepThreads(c *site.Cluster) bool {
	untested := c.Reason == judge.MaybeDropped && c.Finalized == 0 && c.Groups[0].Author == site.ByProgram
	return c.Verdict() == finding.Leak || untested
}

// sawRelease is true if SafeHandles that were kept, and so never finalized, would have shown: in the heap, or in the system's count.
func (f *Facts) sawRelease(p *site.Process) bool {
	return f.comparedHeap(p.Process) || len(p.OSHandles) > judge.Few
}

// forecast says how long the process has left at the rate of this leak alone.
func (it *item) forecast() {
	c := it.cluster
	open, limit := it.process.Usage(resource.Named(it.Resource))
	if limit == 0 || c.Outstanding < 2 {
		return
	}
	left := float64(max(0, limit-open)) * float64(c.Last-c.First) / float64(c.Outstanding-1)
	if it.Limit, it.SecondsToLimit = limit, new(left/float64(time.Second)); it.process.AtLimit(resource.Named(it.Resource)) {
		it.Evidence += fmt.Sprintf("; the process is at its limit of %s", count(limit))
	} else {
		it.Evidence += fmt.Sprintf("; at that rate the limit of %s is %s away", count(limit), finding.Span(int64(min(left, math.MaxInt64/2))))
	}
}

// findingID hashes names only, never a pid, an address with a name, or a line.
func findingID(p *site.Process, c *site.Cluster, main *site.Group) string {
	parts := []string{main.SiteName()}
	for depth := 1; depth <= c.Blame && depth < len(main.Path); depth++ {
		parts = append(parts, site.Identity(main.Path[depth]))
	}
	if main.Attribution == table.LeftInChild || main.Attribution == table.FromCache {
		parts = append(parts, main.Attribution)
	}
	if c.Rest {
		parts = append(parts, "other callers")
	}
	if main.SiteName() == "" || !main.Path[0].Own {
		parts = append(parts, strings.ToLower(p.Name))
	}
	return hashID(main.Resource, main.Label, parts...)
}

func hashID(kind, typeName string, site ...string) string {
	sum := sha256.Sum256([]byte(kind + "\x00" + typeName + "\x00" + strings.Join(site, "\x00")))
	return hex.EncodeToString(sum[:6])
}
