package heap

import (
	"cmp"
	"regexp"
	"slices"

	"leaktrace/internal/finding"
	"leaktrace/internal/table"
)

// The least growth that gets a verdict. The framework's types come and go in larger numbers.
const (
	leastOwn       = 4
	leastFramework = 32
	leastBuffer    = 1 << 20
)

// growing is a class with a verdict.
type growing struct {
	id int32
	series
	verdict finding.Verdict
	reason  Reason
	// top is the highest class on its path that explains its growth.
	top int32
}

func severity(v finding.Verdict) int { return -slices.Index(finding.Verdicts, v) }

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
		if g.verdict, g.reason = g.judge(leastOwn); g.verdict == "" || y.moved(id, g.growth()) {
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
		if a != nil && severity(a.verdict) >= severity(g.verdict) || !y.typeOf(above).own && growth >= max(leastOwn, g.growth()/2) {
			top = above
		}
	}
	return top
}

// holderOf names what a class piles up in: its collection, so that keys and values go together, or else itself.
func (y *history) holderOf(top int32) int32 {
	if parent := y.all[top].parent; !y.isRoot(parent) && (y.typeOf(parent).collection || y.internal(parent) || y.typeOf(parent).array) {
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
	worst := slices.MaxFunc(members, func(a, b *growing) int { return severity(a.verdict) - severity(b.verdict) }).verdict
	members = slices.DeleteFunc(members, func(g *growing) bool { return g.verdict != worst })
	shape := y.shapeOf(members[0].top)
	var subjects []*growing
	for _, suits := range []func(int32) bool{
		func(id int32) bool { t := y.typeOf(id); return t.own && !t.plumbing() && !t.generated },
		func(id int32) bool { t := y.typeOf(id); return t.own && t.generated && !t.array },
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
		g, rises, latest := &growing{id: id, top: id, verdict: finding.Unclear, reason: Accumulates}, 0, 0
		for i, c := range y.censuses {
			g.counts, g.kept = append(g.counts, figuresAt(c.byClass, id).bytes), append(g.kept, none)
			if i > 0 && g.counts[i-1] > 0 && g.counts[i] > g.counts[i-1] {
				rises, latest = rises+1, i
			}
		}
		// An array that doubles under steady growth was last replaced in the second half of the work.
		if rises >= 2 && slices.IsSorted(g.counts) && g.growth() >= leastBuffer && y.shareOfWork(g.counts)[latest] >= 0.5 {
			causes = append(causes, cause{g, []*growing{g}, Buffer})
		}
	}
	return causes
}

// runtimeState matches what grows because of tracing, reflection, pooling or the number of threads.
var runtimeState = regexp.MustCompile(`^System\.(Diagnostics\.Tracing\.|Reflection\.|RuntimeType|Buffers\.|Threading\.Thread$)`)

// harmless is true for growth that is not the program's doing, or too slight for what it is.
func (y *history) harmless(c cause) bool {
	g := c.subject
	root, top := y.all[g.id].root, y.latest(g.top)
	// What waits for its finalizer is dead already, and a local in each of many threads follows from the threads.
	if root.Kind == table.RootFinalizer || root.Kind == table.RootStack && top.rooted >= leastOwn && 8*top.rooted > top.count {
		return true
	}
	// A start makes a few of many things, a step at a time.
	if g.counts[0] == 0 && g.growth() < 2*leastOwn && c.shape != Event {
		return true
	}
	anyOwn, plain, runtime := false, true, false
	for _, id := range y.lineage(g.id) {
		t := y.typeOf(id)
		anyOwn = anyOwn || t.own
		plain = plain && (t.own || t.delegate || t.collection || t.array || t.timer || y.internal(id) || id == g.id || t.name == timerQueueType)
		runtime = runtime || runtimeState.MatchString(t.name)
	}
	if g.reason == Once && !plain {
		return true
	}
	if y.typeOf(g.id).own {
		return false
	}
	if runtime || g.growth() < leastFramework || !anyOwn && (g.reason == Once || g.verdict == finding.Plateau) {
		return true
	}
	// The framework warms caches of its own, so growth wholly inside it takes longer to believe.
	return !anyOwn && !plain && len(g.counts) < 4
}
