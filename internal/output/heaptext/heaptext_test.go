package heaptext_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/analyze"
	"leaktrace/internal/output/heaptext"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/heaptest"
)

// answers returns the text of types, roots and refs.
func answers(t *testing.T, p *heaptest.Program, target string) [3]string {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	heaps, err := analyze.OpenHeaps(t.Context(), p.Store(t), analyze.Options{})
	check(err)
	g, err := heaps[0].Graph(0)
	check(err)
	types, err := heaps[0].Types(g)
	check(err)
	roots, err := g.Roots(target, 2)
	check(err)
	refs, err := g.Refs(target)
	check(err)
	var out [3]strings.Builder
	heaptext.Types(&out[0], types, heaptext.TypesOptions{})
	heaptext.Roots(&out[1], roots)
	heaptext.Refs(&out[2], refs, false)
	return [3]string{out[0].String(), out[1].String(), out[2].String()}
}

func TestAnswers(t *testing.T) {
	p := heaptest.New()
	event, subscribe := p.Event("System.EventHandler")
	theme := p.New("Shop.Theme", 24, event)
	p.Static("Current", theme)
	for n := range 3 {
		for range 500 {
			subscribe(p.New("Shop.Page", 32, theme, p.New("System.Byte[]", 2048)))
		}
		p.Root(table.RootStack, p.New("Shop.Page", 32))
		p.Snapshot().Complete = n != 1
	}
	want := [3]string{`app (pid 100): 3 snapshots, which paused it for 6 ms in all and 2 ms at most

  at 1.0 s  at 2.0 s  at 3.0 s
        #1       #2*        #3  change    bytes    change  retained
The program's types
       501     1,002     1,503  +1,002   47 KiB   +31 KiB   3.0 MiB  Page
         1         1         1             24 B             3.1 MiB  Theme
The framework's types
       500     1,000     1,500  +1,000  2.9 MiB  +2.0 MiB   2.9 MiB  byte[]
       501     1,001     1,501  +1,000   94 KiB   +63 KiB   3.1 MiB  EventHandler
         1         1         1            128 B               128 B  OutOfMemoryException
         1         1         1             64 B             3.1 MiB  object[]
Generations
     1,505     3,006     4,507  +3,002  3.1 MiB  +2.0 MiB            generation 2
GC handles
         1         1         1                                       strong

* Incomplete: pieces were lost, so its figures are too low and it is not compared. Changes run from #1 to #3.
`, `1,503 × Shop.Page, in snapshot 3 of app (pid 100)
Size 47 KiB, retained 3.0 MiB

1,500 of them, retaining 3.0 MiB:
  static Current
   0x10100      1  → Theme
  0x321398  1,500  → EventHandler
   0x10918  1,500  → Page

3 of them, retaining 96 B:
  local variable (or a thread static that no assembly at hand declares)
  0x115c98  3  → Page
`, `1,503 × Shop.Page, in snapshot 3 of app (pid 100)
Including what only they hold: 3,003 objects, 3.0 MiB

  objects    bytes  with all beneath
    1,503   47 KiB           3.0 MiB  Page
    1,500  2.9 MiB           2.9 MiB  ├ byte[]
                                      └ Theme (1 shared)

Shared objects are alive for other reasons too, and are not counted or followed.
`}
	if diff := cmp.Diff(want, answers(t, p, "Page")); diff != "" {
		t.Error(diff)
	}
}

func TestLongAnswersFitAScreenAndNamesStayText(t *testing.T) {
	const hostile = "Evil\x1b[2J\nType"
	p := heaptest.New()
	for n := range 60 {
		p.Static(fmt.Sprint("field\x1b", n), p.New(hostile, 2400, p.New(fmt.Sprint("System.Part\x1b", n), 24), p.New(fmt.Sprint("App.Part", n), 24)))
		p.Snapshot()
	}
	for _, text := range answers(t, p, hostile) {
		lines := strings.Split(text, "\n")
		if len(lines) > 36 || len(lines[3]) > 100 || strings.Contains(text, "\x1b") || !strings.Contains(text, `Evil\x1b`) || !strings.Contains(text, "--all") {
			t.Errorf("%q", text)
		}
	}
}
