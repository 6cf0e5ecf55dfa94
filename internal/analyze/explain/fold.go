package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// fold makes one finding of those that have one cause.
func fold(p *site.Process, items []*item) []*item {
	slices.SortStableFunc(items, worseFirst)
	folded := map[*item]bool{}
	for _, it := range items {
		if it.Resource == resource.Thread.Name && it.Outstanding >= judge.Some {
			foldThreads(p, it, items, folded)
		}
	}
	for _, it := range items {
		// A SafeHandle of the program's own making shows a second time as the descriptor inside it.
		same := func(other *item) bool {
			return other.suspects(it.Resource) && !other.main.Objects && other.Site == it.Site
		}
		folded[it] = folded[it] || it.main.Objects && it.Site != "" && it.suspects(it.Resource) && slices.ContainsFunc(items, func(other *item) bool {
			return same(other) && similar(other.Finalized, it.Finalized)
		})
	}
	type call struct {
		verdict finding.Verdict
		address int64
		caller  string
	}
	// One call can open handles of several types, as CreateProcess does.
	byCall := map[call]*item{}
	for _, it := range items {
		if folded[it] || !it.suspects(resource.Handle.Name) || it.main.Author != site.ByProgram {
			continue
		}
		key := call{it.Verdict, it.main.Address, it.Caller}
		if whole := byCall[key]; whole != nil && whole.Type != it.Type && similar(whole.Opened, it.Opened) {
			whole.Parts = append(whole.Parts, it.asPart())
			folded[it] = true
		} else {
			byCall[key] = it
		}
	}
	return slices.DeleteFunc(items, func(it *item) bool { return folded[it] })
}

func (it *item) asPart() finding.Part {
	return finding.Part{Resource: it.Resource, Type: it.Type, Count: it.Outstanding + it.Finalized}
}

func similar(a, b int64) bool { return max(a-b, b-a) <= max(a, b)/8+1 }

// foldThreads gives a growing set of threads their handles, and gives both to the timers that keep them busy.
func foldThreads(p *site.Process, threads *item, items []*item, folded map[*item]bool) {
	cause := threads
	if threads.main.Author != site.ByProgram {
		cause = cmp.Or(timersRunBy(p, threads, items), threads)
	}
	if !cause.Verdict.NeedsAttention() {
		return
	}
	handles := threadHandles(threads, items, folded)
	perThread := each(handles, threads.Outstanding)
	if cause != threads {
		folded[threads] = true
		cause.Parts = append(cause.Parts, threads.asPart())
		perThread = fmt.Sprintf("; they keep %s busy%s", plural(threads.Outstanding, "pool thread"), perThread)
	}
	cause.Parts = append(cause.Parts, handles...)
	cause.Evidence += perThread
}

// threadHandles takes the handles that come so many to a thread, from the runtime or from the line that starts it.
func threadHandles(threads *item, items []*item, folded map[*item]bool) []finding.Part {
	byType := map[string][]*item{}
	for _, it := range items {
		kept := it.Resource == resource.Handle.Name && it.Outstanding*2 >= threads.Outstanding && it.Finalized < it.Outstanding
		// Where an owner is known, the thread is a part of that.
		ownerless := it.bug == nil || it.main.RuntimeOwned
		if kept && it.goesWith(threads) && ownerless && !folded[it] {
			byType[it.Type] = append(byType[it.Type], it)
		}
	}
	const mostPerThread = 16
	var parts []finding.Part
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		var total int64
		for _, it := range byType[name] {
			total += it.Outstanding
		}
		n := threads.Outstanding
		if per := (total + n/2) / n; per > mostPerThread || !similar(total, per*n) {
			continue
		}
		for _, it := range byType[name] {
			folded[it] = true
		}
		parts = append(parts, finding.Part{Resource: resource.Handle.Name, Type: name, Count: total})
	}
	return parts
}

// goesWith reports whether these handles could belong to some leaked threads: either the line that starts the threads
// opened them, or none of the program's lines did.
func (it *item) goesWith(threads *item) bool {
	ownThreads := threads.main.Author == site.ByProgram
	if it.main.Author == site.ByProgram {
		return ownThreads && it.main.SiteName() == threads.main.SiteName()
	}
	// The runtime's other handles are those of its start-up and its pool, unless they grow too.
	return !ownThreads || !it.main.RuntimeOwned || it.Verdict.NeedsAttention()
}

// timersRunBy finds the leaking timers whose callbacks ran on most of these threads.
func timersRunBy(p *site.Process, threads *item, items []*item) *item {
	for _, timers := range items {
		if !timers.suspects(resource.Timer.Name) {
			continue
		}
		runners := map[int64]bool{}
		for _, run := range p.TimerRuns {
			if stack, started := p.ThreadStacks[run.TID]; started && timers.covers(run.Stack) && threads.covers(stack) {
				runners[run.TID] = true
			}
		}
		if int64(len(runners))*2 >= threads.Outstanding {
			return timers
		}
	}
	return nil
}

func (it *item) covers(stack table.StackID) bool {
	return slices.ContainsFunc(it.cluster.Groups, func(g *site.Group) bool { return g.Stack == stack })
}

// causeOrder ranks the resources by how well each explains the others that one line leaks with it.
var causeOrder = []*resource.Kind{resource.Assembly, resource.Handle, resource.User, resource.GDI, resource.Timer, resource.Thread, resource.GCHandle, resource.Object}

// foldByLine makes one finding of all that one line of a .NET program leaks, such as a watcher's descriptor, its thread and its buffer.
func foldByLine(items []*item) []*item {
	rank := func(it *item) int { return slices.Index(causeOrder, resource.Named(it.Resource)) }
	suspects := filter(items, func(it *item) bool { return it.Verdict.NeedsAttention() && it.process.Managed && it.line().Number > 0 })
	slices.SortStableFunc(suspects, func(a, b *item) int { return cmp.Or(rank(a)-rank(b), worseFirst(a, b)) })
	type cause struct {
		site.Line
		caller string
	}
	byLine, folded := map[cause]*item{}, map[*item]bool{}
	for _, it := range suspects {
		key := cause{it.line(), it.Caller}
		whole := byLine[key]
		// One resource may be told apart by its callers where another is not.
		if forAll := byLine[cause{Line: it.line()}]; whole == nil && forAll != nil && forAll.Resource != it.Resource {
			whole = forAll
		}
		if whole == nil {
			byLine[key], byLine[cause{it.main.Line(), it.Caller}] = it, it
			continue
		}
		folded[it], whole.Parts = true, slices.Concat(whole.Parts, []finding.Part{it.asPart()}, it.Parts)
		whole.RetainedBytes = cmp.Or(whole.RetainedBytes, it.RetainedBytes)
		if whole.Verdict == finding.Unclear && it.Verdict != finding.Unclear && whole.main != nil {
			whole.Verdict, whole.Evidence, whole.words = it.Verdict, whole.evidence(), words{}
			whole.advise()
		}
	}
	return slices.DeleteFunc(items, func(it *item) bool { return folded[it] })
}
