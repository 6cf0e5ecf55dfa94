package dotnet

import (
	"cmp"
	"regexp"
	"slices"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/symbolize/typename"
	"leaktrace/internal/table"
)

// holderOf names what a node piles up in: its collection, so that keys and values go together, or else itself.
func (c *comparison) holderOf(top heap.Node) heap.Node {
	parent := c.Parent(top)
	if !c.IsRoot(parent) && (c.TypeOf(parent).Collection || c.TypeOf(parent).Array || c.Internal(parent)) {
		return c.Collection(parent)
	}
	return top
}

// pile is the nodes that grow for one cause. Its members include its subject, which it is named for.
type pile struct {
	*growing
	members []*growing
	shape   detect.Shape
}

var linkedSource = regexp.MustCompile(`^Linked\w+CancellationTokenSource$`)

// pilesOf picks the subjects among nodes that grow in one holder. An event, the timer queue, a token or
// a list of objects serves unrelated parts of a program, so there each type of target is a pile of its own.
func (c *comparison) pilesOf(members []*growing) (piles []pile) {
	worst := slices.MaxFunc(members, func(a, b *growing) int { return a.severity() - b.severity() })
	members = detect.Filter(members, func(g *growing) bool { return g.severity() == worst.severity() })
	shape := c.shapeOf(members[0].top)
	subjects := c.waitingMethods(members, shape)
	if subjects != nil {
		shape = detect.Async
	} else {
		subjects = c.subjectsOf(members)
	}
	slices.SortStableFunc(subjects, func(a, b *growing) int { return c.bySize(b, a) })
	if !c.isShared(members[0].top, shape) {
		subjects = subjects[:1]
	}
	for _, subject := range subjects {
		piles = append(piles, pile{growing: subject, shape: shape})
	}
	// What lies beneath no subject, such as the links, goes with the largest.
	for _, g := range members {
		i := slices.IndexFunc(piles, func(p pile) bool { return slices.Contains(c.Ancestors(g.id), p.id) })
		if i >= 0 || shape != detect.Event && shape != detect.Timer && shape != detect.GCHandle {
			piles[max(0, i)].members = append(piles[max(0, i)].members, g)
		}
	}
	return piles
}

// subjectsOf prefers the types that the program's author knows best.
func (c *comparison) subjectsOf(members []*growing) []*growing {
	for _, suits := range []func(heap.Node, *heap.Type) bool{
		// The program makes a linked source, and knows nothing of the registration that holds it.
		func(_ heap.Node, t *heap.Type) bool {
			return t.Own && !t.Container() && !t.Generated || linkedSource.MatchString(t.Name)
		},
		func(_ heap.Node, t *heap.Type) bool { return t.Own && t.Generated && !t.Array },
		func(id heap.Node, t *heap.Type) bool {
			return !c.Internal(id) && (t.List == "" || t.Timer) && !c.isBookkeeping(id)
		},
		func(id heap.Node, _ *heap.Type) bool { return !c.Internal(id) },
	} {
		if found := c.highest(members, suits); found != nil {
			return found
		}
	}
	return members[:1]
}

// isBookkeeping is true of what a link holds besides its callback's state.
func (c *comparison) isBookkeeping(id heap.Node) bool {
	return slices.ContainsFunc(c.Ancestors(id), func(above heap.Node) bool {
		return c.TypeOf(above).Name == "System.Threading.ExecutionContext" && c.Latest(above).Count > 1
	})
}

// isShared is true of a holder whose items need have nothing to do with one another, as a dictionary's keys and values do.
func (c *comparison) isShared(top heap.Node, shape detect.Shape) bool {
	switch shape {
	case detect.Collection:
		items := typename.Arguments(c.TypeOf(c.holderOf(top)).Name)
		return len(items) == 1 && (items[0] == "System.Object" || items[0] == "System.IDisposable")
	case detect.Chain:
		return c.TypeOf(top).List != ""
	}
	return shape != detect.Other
}

// awaitable matches the framework's kinds of task.
var awaitable = regexp.MustCompile(`^System\.Threading\.Tasks\.Task\b|^\w*(Promise|AsyncStateMachineBox)`)

// waitingMethods finds the async methods of the program's that pile up on what they await. Those in a list of the program's are only tasks.
func (c *comparison) waitingMethods(members []*growing, shape detect.Shape) []*growing {
	switch list := c.holderOf(members[0].top); shape {
	case detect.Chain, detect.Other:
	case detect.Collection:
		if c.IsRoot(c.Parent(list)) || !awaitable.MatchString(c.TypeOf(c.Parent(list)).Name) || c.TypeOf(list).Name != continuations {
			return nil
		}
	default:
		return nil
	}
	own := c.highest(members, func(_ heap.Node, t *heap.Type) bool { return t.Own && !t.Array })
	return detect.Filter(own, func(g *growing) bool { return c.TypeOf(g.id).StateMachine != "" })
}

// continuations is the type in which a task keeps those that await it.
const continuations = "System.Collections.Generic.List`1[System.Object]"

func (c *comparison) bySize(a, b *growing) int {
	return cmp.Compare(c.Latest(a.id).Bytes, c.Latest(b.id).Bytes)
}

// highest returns the members that suit, less those that lie beneath another that does.
func (c *comparison) highest(members []*growing, suits func(heap.Node, *heap.Type) bool) (found []*growing) {
	taken := map[heap.Node]bool{}
	for _, g := range members {
		if suits(g.id, c.TypeOf(g.id)) && !slices.ContainsFunc(c.Ancestors(g.id), func(id heap.Node) bool { return taken[id] }) {
			found, taken[g.id] = append(found, g), true
		}
	}
	return found
}

func (c *comparison) isLinked(id heap.Node) bool { return 2*c.Latest(id).Linked > c.Latest(id).Count }

func (c *comparison) shapeOf(top heap.Node) detect.Shape {
	b, t := c.Latest(top), c.TypeOf(top)
	switch kind := c.RootOf(top).Kind; {
	case t.Timer:
		return detect.Timer
	case 2*b.Rooted > b.Count && (kind == table.RootStrong || kind == table.RootPinned):
		return detect.GCHandle
	case t.Delegate && c.isLinked(top):
		return detect.Event
	case c.holderOf(top) != top:
		return detect.Collection
	case c.isLinked(top):
		return detect.Chain
	}
	return detect.Other
}

// piles finds what grows in number, and then the arrays that grow in size alone, as that of a List<int> or a MemoryStream does.
func (c *comparison) piles() (piles []pile) {
	const leastBytes = 1 << 20
	holders := map[heap.Node]bool{}
	for _, members := range detect.Partition(c.growingNodes(), func(g *growing) heap.Node { return c.holderOf(g.top) }) {
		holders[c.holderOf(members[0].top)] = true
		piles = append(piles, c.pilesOf(members)...)
	}
	for id := range c.Len() {
		if c.Latest(id).Bytes < leastBytes || !c.TypeOf(id).Array || slices.ContainsFunc(c.Ancestors(id), func(above heap.Node) bool { return holders[above] }) {
			continue
		}
		g := &growing{id: id, top: id, evidence: judge.Evidence{Source: judge.Snapshots}.With(judge.GrowingArray, true)}
		var units series.Series
		for i, s := range c.Snapshots {
			g.counts = append(g.counts, series.Sample(s.Nanos, c.At(i, id).Bytes))
			units = append(units, series.Sample(s.Nanos, c.At(i, id).Bytes*judge.MinForSnapshots/leastBytes))
		}
		// An array that was replaced only once says nothing.
		sizes := slices.CompactFunc(slices.Clone(g.counts), func(a, b series.Span) bool { return a.Open == b.Open })
		if len(sizes) > 2 && g.counts.Rise() >= leastBytes && judge.Decide(c.assess(units, true)).Listed() {
			piles = append(piles, pile{g, []*growing{g}, detect.Buffer})
		}
	}
	return piles
}
