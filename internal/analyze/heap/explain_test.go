package heap_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/heaptest"
)

func open(t *testing.T, p *heaptest.Program) *heap.Heap {
	t.Helper()
	heaps, err := analyze.OpenHeaps(t.Context(), p.Store(t), analyze.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return heaps[0]
}

func latest(t *testing.T, h *heap.Heap) *heap.Graph {
	t.Helper()
	g, err := h.Graph(0)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func snapshotOf(t *testing.T, p *heaptest.Program) *heap.Graph {
	t.Helper()
	p.Snapshot()
	return latest(t, open(t, p))
}

func spell(r *heap.Roots) (paths []string) {
	for _, p := range r.Paths {
		text := p.Root.String()
		for _, s := range p.Steps {
			text += fmt.Sprintf(" > %d %s", s.Count, heap.ShortName(s.Type))
			if s.Linked {
				text += " linked"
			}
			if s.Dependent {
				text += " dependent"
			}
		}
		paths = append(paths, text)
	}
	return paths
}

func TestRootPaths(t *testing.T) {
	for name, c := range map[string]struct {
		script func(p *heaptest.Program, page func() *heaptest.Object)
		want   []string
	}{
		"a delegate list is one step": {func(p *heaptest.Program, page func() *heaptest.Object) {
			event, subscribe := p.Event("App.ChangedHandler")
			p.Static("<Current>k__BackingField", p.New("App.Theme", 24, event))
			for _, o := range []*heaptest.Object{page(), page(), page(), p.New("App.Menu", 24)} {
				subscribe(o)
			}
		}, []string{"static Current > 1 Theme > 3 ChangedHandler > 3 Page"}},
		"a static wins over shorter paths, and weak handles hold nothing": {func(p *heaptest.Program, page func() *heaptest.Object) {
			list, items := p.List("App.Page")
			p.Static("open", list)
			items.Add(page(), page())
			p.Root(table.RootStack, items.Refs[0])
			p.Handle(table.RootStrong, 1, items.Refs[1])
			local := page()
			p.Handle(table.RootWeak, 2, local)
			p.Root(table.RootStack, p.New("App.Frame", 24, local))
		}, []string{"static open > 1 List<Page> > 2 Page", "local variable > 1 Frame > 1 Page"}},
		"a concurrent dictionary's parts are left out": {func(p *heaptest.Program, page func() *heaptest.Object) {
			const arguments = "[System.Int32,App.Page]"
			node := func(refs ...*heaptest.Object) *heaptest.Object { return p.New("Node"+arguments, 48, refs...) }
			buckets := p.New("VolatileNode"+arguments+"[]", 64, node(page()), node(page(), node(page())))
			p.Static("byID", p.New("System.Collections.Concurrent.ConcurrentDictionary`2"+arguments, 32, p.New("Tables"+arguments, 56, buckets)))
		}, []string{"static byID > 1 ConcurrentDictionary<int, Page> > 3 Page"}},
		"a list with a head and a tail is one path": {func(p *heaptest.Program, page func() *heaptest.Object) {
			tail := p.New("App.Link", 32, page())
			p.Static("head", tail)
			for range 9 {
				next := p.New("App.Link", 32, page(), tail)
				tail.Add(next)
				tail = next
			}
			p.Static("tail", tail)
		}, []string{"static head > 10 Link linked > 10 Page"}},
		"a tree that nests through lists is one step": {func(p *heaptest.Program, page func() *heaptest.Object) {
			var below []*heaptest.Object
			for range 5 {
				list, items := p.List("App.Folder")
				items.Add(below...)
				below = []*heaptest.Object{p.New("App.Folder", 32, list, page())}
			}
			p.Static("top", below[0])
		}, []string{"static top > 5 Folder linked > 5 Page"}},
		"a conditional weak table's key holds its value": {func(p *heaptest.Program, page func() *heaptest.Object) {
			key := p.New("App.User", 24)
			p.Static("user", key)
			p.Dependent(key, page())
		}, []string{"static user > 1 User > 1 Page dependent"}},
		"the runtime's array of statics is no step": {func(p *heaptest.Program, page func() *heaptest.Object) {
			store := p.New("System.Object[]", 8184, page(), page())
			store.Generation = table.PinnedHeap
			p.Handle(table.RootStrong, 0, store)
			p.Static("home", store.Refs[1])
		}, []string{"static home > 1 Page", "unnamed static > 1 Page"}},
		"whoever holds one timer does not hold the others": {func(p *heaptest.Program, page func() *heaptest.Object) {
			arm := p.TimerQueue()
			arm(page())
			arm(p.New("App.Clock", 24))
			p.Static("Holder", p.New("System.Threading.TimerHolder", 24, arm(p.New("App.Clock", 24))))
		}, []string{"static Instances > 1 TimerQueue[] > 1 TimerQueue > 3 TimerQueueTimer linked > 1 TimerCallback > 1 Page"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := heaptest.New()
			c.script(p, func() *heaptest.Object { return p.New("App.Page", 24) })
			roots, err := snapshotOf(t, p).Roots("Page", 5)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.want, spell(roots)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestRootsOfOneAddressNameItsOtherHolders(t *testing.T) {
	p := heaptest.New()
	page := p.New("App.Page", 24)
	page.Add(p.New("App.Child", 40, page))
	list, items := p.List("App.Page")
	items.Add(page, p.New("App.Page", 24))
	p.Static("current", page)
	p.Static("history", list)
	p.Handle(table.RootPinned, 1, page)
	roots, err := snapshotOf(t, p).Roots(fmt.Sprintf("00000000`%08X", page.Address), 5)
	if err != nil {
		t.Fatal(err)
	}
	want := []heap.Holder{{Name: list.Type, References: 1}, {Name: "pinned GC handle", Root: true, References: 1}}
	if diff := cmp.Diff(want, roots.AlsoHeldBy) + cmp.Diff([]string{"static current > 1 Page"}, spell(roots)); diff != "" || roots.RetainedBytes != 64 {
		t.Errorf("retains %d bytes; %s", roots.RetainedBytes, diff)
	}
}

func TestRefsCountOnlyWhatWouldBeFreed(t *testing.T) {
	p := heaptest.New()
	theme, joint := p.New("App.Theme", 24, p.New("System.Byte[]", 5000)), p.New("App.Style", 100)
	p.Static("theme", theme)
	for range 2 {
		list, items := p.List("System.Byte[]")
		items.Add(p.New("System.Byte[]", 1000), p.New("System.Byte[]", 1000))
		p.Static("page", p.New("App.Page", 24, theme, joint, list))
		p.Root(table.RootStack, list)
	}
	refs, err := snapshotOf(t, p).Refs("App.Page")
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	var add func(*heap.Held, string)
	add = func(h *heap.Held, indent string) {
		lines = append(lines, fmt.Sprintf("%s%s %d+%d %d %d", indent, heap.ShortName(h.Type), h.Count, h.Shared, h.Bytes, h.TotalBytes))
		for _, child := range h.Children {
			add(child, indent+" ")
		}
	}
	add(refs.Tree, "")
	want := []string{"Page 2+0 48 4340", " List<byte[]> 2+0 192 4192", "  byte[] 4+0 4000 4000", " Style 1+0 100 100", " Theme 0+1 0 0"}
	if diff := cmp.Diff(want, lines); diff != "" {
		t.Error(diff)
	}
}

func TestTypeNames(t *testing.T) {
	p := heaptest.New()
	list, _ := p.List("Shop.Order")
	for _, o := range []*heaptest.Object{list, p.New("Shop.Order", 24), p.New("Shop.Page", 24), p.New("Blog.Page", 24), p.New("Face", 24)} {
		p.Root(table.RootStack, o)
	}
	g := snapshotOf(t, p)
	for asked, want := range map[string]string{
		"Order": "Shop.Order", "order": "Shop.Order", "Blog.Page": "Blog.Page", "List<Order>": list.Type, list.Type: list.Type, "Face": "Face",
		"Page":   `"Page" fits 2 types; give one in full: Shop.Page, Blog.Page`,
		"Ord":    `snapshot 1 has no object of type "Ord"; it does have Shop.Order, Shop.Order[], `,
		"Basket": `snapshot 1 has no object of type "Basket": ` + "`leaktrace heap types",
		"0x12":   "no object starts at 0x12 in snapshot 1",
		"":       `snapshot 1 has no object of type ""`,
	} {
		if roots, err := g.Roots(asked, 1); err != nil && !strings.HasPrefix(err.Error(), want) || err == nil && roots.Type != want {
			t.Errorf("%q: got %+v, %v; want %s", asked, roots, err, want)
		}
	}
}

func TestShortName(t *testing.T) {
	for full, want := range map[string]string{
		"AsyncStateMachineBox`1[System.Int32,App.Program+<>c+<<Main>b__1_1>d]": "async Program.Main",
		"System.String[,]": "string[,]",
		"System.Collections.Generic.Dictionary`2[System.String,System.Collections.Generic.List`1[A.B[]]][]": "Dictionary<string, List<B[]>>[]",
		"System.Func`1[App.Program+<Main>d__0]": "Func<Program.<Main>d__0>",
	} {
		if got := heap.ShortName(full); got != want {
			t.Errorf("%s: got %s, want %s", full, got, want)
		}
	}
}

func TestTypesCompareOnlyCompleteSnapshots(t *testing.T) {
	p := heaptest.New()
	list, items := p.List("App.Page")
	p.Static("pages", list)
	for n := range 4 {
		large := p.New("System.Byte[]", 90_000)
		large.Generation = table.LargeObjects
		items.Add(p.New("App.Page", 24, large))
		p.Handle(table.RootWeak, 0, large)
		p.Snapshot().Complete = n == 1 || n == 2
	}
	h := open(t, p)
	types, err := h.Types(latest(t, h))
	if err != nil {
		t.Fatal(err)
	}
	counts := []int64{1, 2, 3, 4}
	large := heap.Tally{Name: "large", Counts: counts, Bytes: []int64{90_000, 180_000, 270_000, 360_000}, CountChange: 1, BytesChange: 90_000}
	want := []any{
		int32(2), int32(3),
		heap.Tally{Name: "App.Page", Own: true, Counts: counts, Bytes: []int64{24, 48, 72, 96}, CountChange: 1, BytesChange: 24, RetainedBytes: 270_072},
		"System.Byte[]", large, heap.Tally{Name: "weak", Counts: counts, CountChange: 1},
	}
	if diff := cmp.Diff(want, []any{types.From, types.To, types.Types[0], types.Types[2].Name, types.Generations[1], types.GCHandles[1]}); diff != "" {
		t.Error(diff)
	}
	if _, err := h.Graph(5); err == nil {
		t.Error("snapshot 5 of 4 loaded")
	}
}
