package heap

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
	"leaktrace/internal/table"
)

// The least growth that is reported. The framework's types come and go in larger numbers.
const (
	leastOwn       = judge.Few
	leastFramework = 32
	// leastChain and leastBuffer are in bytes.
	leastChain  = 32 << 10
	leastBuffer = 1 << 20
)

// growing is a class with a ruling.
type growing struct {
	id int32
	series
	judge.Reason
	// top is the highest class on its path that explains its growth.
	top int32
}

func (g *growing) severity() int { return g.Verdict().Severity() }

// judgeClasses returns the classes that grew, each after those above it.
func (y *history) judgeClasses() []*growing {
	var all []*growing
	byID := map[int32]*growing{}
	for n := range y.all {
		id := int32(n)
		if y.latest(id).count < leastOwn {
			continue
		}
		g := &growing{id: id, series: y.series(id)}
		if g.growth() < leastOwn || y.moved(id, g.growth()) {
			continue
		}
		if g.Reason = y.judge(g.series, leastOwn).Reason; g.Reason == judge.NoExcess {
			continue
		}
		g.top = y.topOf(g, byID)
		all, byID[id] = append(all, g), g
	}
	return all
}

// topOf climbs for as long as every holder multiplies too. A holder explains the growth if its verdict is as
// bad, or if it is the framework's wrapping around each object, which may be replaced while the object stays.
func (y *history) topOf(g *growing, judged map[int32]*growing) int32 {
	top := g.id
	for above := y.all[top].parent; !y.isRoot(above) && y.latest(above).count > 1; above = y.all[above].parent {
		growth, a := y.series(above).growth(), judged[above]
		if growth <= 0 {
			break
		}
		wraps := !y.typeOf(above).own && growth >= max(leastOwn, g.growth()/2)
		if wraps || a != nil && a.severity() >= g.severity() {
			top = above
		}
	}
	return top
}

// holderOf names what a class piles up in: its collection, so that keys and values go together, or else itself.
func (y *history) holderOf(top int32) int32 {
	container := func(id int32) bool { return y.typeOf(id).collection || y.internal(id) || y.typeOf(id).array }
	if parent := y.all[top].parent; !y.isRoot(parent) && container(parent) {
		return y.owner(parent)
	}
	return top
}

func (y *history) groupByHolder(all []*growing) [][]*growing {
	var groups [][]*growing
	position := map[int32]int{}
	for _, g := range all {
		holder := y.holderOf(g.top)
		if _, ok := position[holder]; !ok {
			position[holder], groups = len(groups), append(groups, nil)
		}
		groups[position[holder]] = append(groups[position[holder]], g)
	}
	return groups
}

// cause is a Growth before it is put into words. Its members include its subject.
type cause struct {
	subject *growing
	members []*growing
	shape   Shape
}

// causes picks the subject among classes that grow in one holder. An event or the timer queue
// serves unrelated parts of a program, so there each type of target is a cause of its own.
func (y *history) causes(members []*growing) []cause {
	worst := slices.MaxFunc(members, func(a, b *growing) int { return a.severity() - b.severity() }).Verdict()
	members = slices.DeleteFunc(members, func(g *growing) bool { return g.Verdict() != worst })
	shape := y.shapeOf(members[0].top)
	var subjects []*growing
	for _, suits := range []func(int32) bool{
		func(id int32) bool { t := y.typeOf(id); return t.own && !t.plumbing() && !t.generated },
		func(id int32) bool { t := y.typeOf(id); return t.own && t.generated && !t.array },
		// The program makes a linked source, and knows nothing of the registration that holds it.
		func(id int32) bool { return linkedSource.MatchString(y.typeOf(id).name) },
		func(id int32) bool { return !y.internal(id) },
	} {
		if subjects = y.highest(members, suits); subjects != nil {
			break
		}
	}
	if subjects == nil {
		subjects = members[:1]
	}
	if shape != Event && shape != Timer && shape != GCHandle {
		subject := slices.MaxFunc(subjects, func(a, b *growing) int { return cmp.Compare(y.latest(a.id).bytes, y.latest(b.id).bytes) })
		return []cause{{subject, members, shape}}
	}
	var causes []cause
	for _, subject := range subjects {
		beneath := slices.DeleteFunc(slices.Clone(members), func(g *growing) bool { return !slices.Contains(y.lineage(g.id), subject.id) })
		causes = append(causes, cause{subject, beneath, shape})
	}
	return causes
}

// highest returns the members that suit, less those that lie beneath another that does.
func (y *history) highest(members []*growing, suits func(int32) bool) (found []*growing) {
	taken := map[int32]bool{}
	for _, g := range members {
		if suits(g.id) && !slices.ContainsFunc(y.lineage(g.id), func(id int32) bool { return taken[id] }) {
			found, taken[g.id] = append(found, g), true
		}
	}
	return found
}

func (y *history) shapeOf(top int32) Shape {
	f, t := y.latest(top), y.typeOf(top)
	switch kind := y.all[top].root.Kind; {
	case t.timer:
		return Timer
	case 2*f.rooted > f.count && (kind == table.RootStrong || kind == table.RootPinned):
		return GCHandle
	case t.delegate && 2*f.linked > f.count:
		return Event
	case y.holderOf(top) != top:
		return Collection
	case 2*f.linked > f.count:
		return Chain
	}
	return Other
}

// buffers finds the arrays that grow in size and not in number, as that of a List<int> or a MemoryStream does.
func (y *history) buffers(explained [][]*growing) (causes []cause) {
	holders := map[int32]bool{}
	for _, members := range explained {
		holders[y.holderOf(members[0].top)] = true
	}
	for n := range y.all {
		id := int32(n)
		if y.latest(id).bytes < leastBuffer || !y.typeOf(id).array || slices.ContainsFunc(y.lineage(id), func(above int32) bool { return holders[above] }) {
			continue
		}
		g := &growing{id: id, top: id, Reason: judge.TooFew}
		var sizes series
		for _, c := range y.censuses {
			bytes := figuresAt(c.byClass, id).bytes
			g.counts, sizes.counts = append(g.counts, bytes), append(sizes.counts, bytes*leastOwn/leastBuffer)
		}
		// An array doubles too seldom for certainty, and one that was replaced only once says nothing.
		resized := len(slices.Compact(slices.Clone(g.counts))) > 2 && g.growth() >= leastBuffer
		if resized && y.judge(sizes, leastOwn).Verdict().NeedsAttention() {
			causes = append(causes, cause{g, []*growing{g}, Buffer})
		}
	}
	return causes
}

var linkedSource = regexp.MustCompile(`^Linked\w+CancellationTokenSource$`)

// runtimeState matches what grows because of tracing, reflection, pooling or the number of threads.
var runtimeState = regexp.MustCompile(`^System\.(Diagnostics\.Tracing\.|Reflection\.|RuntimeType|Buffers\.|Threading\.Thread$)`)

// harmless is true for growth that is not the program's doing, or too slight for what it is.
func (y *history) harmless(c cause) bool {
	g := c.subject
	root, top := y.all[g.id].root, y.latest(g.top)
	// A local in each of many threads follows from the threads.
	perThread := root.Kind == table.RootStack && top.rooted >= leastOwn && judge.Some*top.rooted > top.count
	// A start makes a few of many things, a step at a time.
	starting := g.counts[0] == 0 && g.growth() < judge.Some && c.shape != Event
	if root.Kind == table.RootFinalizer {
		// The dead of one collection are gone by the next, unless the finalizer is stuck.
		return !y.censuses[len(y.censuses)-1].followed || !g.Verdict().NeedsAttention() || y.latest(g.id).count == int64(y.latest(g.id).born[len(y.censuses)-1])
	} else if perThread || starting {
		return true
	}
	anyOwn, plain, runtime := y.describePath(g)
	switch late := g.Reason == judge.Late; {
	case late && (!plain || g.growth() < judge.Some):
		return true
	case y.typeOf(g.id).own, c.shape == Timer && g.growth() >= judge.Some:
		return false
	case runtime || g.growth() < leastFramework, !anyOwn && (y.fillsFixedArray(g) || y.followsThreads(c)):
		return true
	}
	ended := g.Verdict() == finding.Plateau || g.Reason == judge.Late || g.Reason == judge.Stopped
	return !anyOwn && ended || y.warmsUp(c) && (g.Reason != judge.Steady || g.growth() < judge.Many)
}

// followsThreads is true of what System.Threading keeps for each thread. The threads have their own finding.
func (y *history) followsThreads(c cause) bool {
	threading := slices.ContainsFunc(c.members, func(g *growing) bool { return strings.HasPrefix(y.typeOf(g.id).name, "System.Threading.") })
	// The runtime may name a nested type without its namespace.
	if t := y.typeOf(c.subject.id); !threading && (!t.helper || t.array) {
		return false
	}
	for id := range y.all {
		if y.latest(int32(id)).count > 0 && y.typeOf(int32(id)).name == "System.Threading.Thread" {
			return c.subject.growth() <= y.typeGrowth(int32(id))+leastOwn
		}
	}
	return false
}

// warmsUp is true of growth wholly inside the framework that was watched too briefly to tell from the warming of its own caches.
func (y *history) warmsUp(c cause) bool {
	anyOwn, plain, _ := y.describePath(c.subject)
	return !anyOwn && !plain && len(c.subject.counts) < judge.Few
}

// describePath says whether the way to a class has a type of the program's, nothing but containers, and a part of the runtime's state.
func (y *history) describePath(g *growing) (anyOwn, plain, runtime bool) {
	plain = true
	for _, id := range y.lineage(g.id) {
		t := y.typeOf(id)
		holds, schedules := t.delegate || t.collection || t.array, t.timer || t.name == timerQueueType
		explained := t.own || y.internal(id) || id == g.id
		anyOwn, runtime = anyOwn || t.own, runtime || runtimeState.MatchString(t.name)
		plain = plain && (holds || schedules || explained)
	}
	return anyOwn, plain, runtime
}
