package recordings

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
)

// tally counts outcomes by the kind of case. It is safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	groups map[string]map[Outcome]int
}

// group reads "dotnet wine launch net8 bug".
func group(c Case) string {
	truth := "bug"
	if len(c.Run.Bugs) == 0 {
		truth = "healthy"
	}
	return strings.Join(strings.Fields(fmt.Sprintln(path.Dir(c.Program.Source), c.System, c.Way, c.Variant, truth)), " ")
}

func (t *tally) add(c Case, outcome Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.groups == nil {
		t.groups = map[string]map[Outcome]int{}
	}
	for _, name := range []string{group(c), "~all"} {
		if t.groups[name] == nil {
			t.groups[name] = map[Outcome]int{}
		}
		t.groups[name][outcome]++
	}
}

func (t *tally) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "cases\tright\tvague\tsilent\tfalse alarm\tunclear on healthy")
	for _, name := range slices.Sorted(maps.Keys(t.groups)) {
		fmt.Fprint(table, strings.TrimPrefix(name, "~"))
		for _, outcome := range Outcomes {
			fmt.Fprint(table, "\t", t.groups[name][outcome])
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // a Builder takes anything
	return text.String()
}
