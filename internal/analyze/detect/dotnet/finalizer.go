package dotnet

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/typename"
	"leaktrace/internal/table"
)

// blockedCollections is how many must pass before a finalizer that has not returned is taken never to.
const blockedCollections = 4

// stalledFinalizer takes the objects that pile up in the finalizer's queue while no finalizer runs.
func (d detector) stalledFinalizer(queued []detect.Candidate) []detect.Candidate {
	// One that came back while the program still worked was only slow.
	var stall table.FinalizerStall
	if n := len(d.Stalls); n > 0 && len(d.GCs) > 0 && d.Stalls[n-1].LastGC >= d.GCs[len(d.GCs)-1].Number {
		stall = d.Stalls[n-1]
	}
	if queued == nil && stall.LastGC <= stall.FirstGC {
		return nil
	}
	c := detect.Candidate{Kind: resource.Object, Stall: &detect.Stall{Queued: queued}}
	if stall.Type != "" {
		c.Stall.Collections = stall.LastGC - stall.FirstGC + 1
	}
	c.Site.Group, c.Type = d.waitingFinalizer(stall.Type)
	if c.Site.Group == nil && queued != nil {
		c = d.atWaitInCode(c, stall.Type)
	}
	blocked := c.Stall.Collections >= blockedCollections
	var bytes int64
	for _, q := range queued {
		blocked = blocked || c.Site.Group != nil && c.Site.Inference == detect.NotInferred || q.Decision().Verdict() == judge.Leak
		c.Outstanding += q.Outstanding
		bytes += *q.Held.Bytes
		c.Held = detect.Held{RootPath: queued[0].Held.RootPath, Bytes: &bytes}
	}
	c.Opened, c.ID = c.Outstanding, detect.NewID(c.Kind.Name, c.Type, "finalizer")
	c.Evidence = []judge.Evidence{judge.Evidence{Source: judge.Finalizer}.With(judge.SlowFinalizer, true).With(judge.BlockedFinalizer, blocked)}
	return []detect.Candidate{c}
}

// waitingFinalizer finds where the finalizer of a type, or of any, waits: in a sample of its thread, or failing that in the last stack that it gave by chance.
func (d detector) waitingFinalizer(typeName string) (*frames.Group, string) {
	var stacks []table.StackID
	for _, s := range d.Trace.Stacks.Stacks {
		if s.Owner.Process == d.Owner.Process && typeName != "" {
			stacks = append(stacks, s.ID)
		}
	}
	for _, sample := range d.Samples {
		stacks = append(stacks, sample.Stack)
	}
	// A nested type's name lacks what encloses it.
	wanted, _, _ := strings.Cut(typeName, "`")
	for _, id := range slices.Backward(stacks) {
		for _, frame := range d.Trace.Stacks.Stack(id).Frames() {
			if found, finalizes := strings.CutSuffix(frame.Function, ".Finalize"); finalizes && strings.HasSuffix(found, wanted) {
				return d.SiteOf(id), cmp.Or(typeName, found)
			}
		}
	}
	return nil, cmp.Or(typeName, "unknown type")
}

// waits matches the calls that can block a thread for good.
var waits = regexp.MustCompile(`^System\.Threading\..*\.(Wait\w*|Join|Sleep|Enter\w*|get_Result)$|Awaiter\.GetResult$`)

// atWaitInCode looks for a call that blocks, in the finalizer of a type or of any.
func (d detector) atWaitInCode(c detect.Candidate, typeName string) detect.Candidate {
	found := d.calls(func(call *program.Call) bool {
		return call.Compiled && strings.HasSuffix(call.Method, typename.Definition(typeName)+".Finalize") && waits.MatchString(call.Function())
	})
	if c.Site = found.site(); c.Site.Group != nil {
		c.Type = strings.TrimSuffix(found[0].Method, ".Finalize")
	}
	return c
}
