package explain

import (
	"testing"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
)

func TestOneLineIsOneFindingThoughOneResourceIsSplitByCaller(t *testing.T) {
	process := &site.Process{Process: &load.Process{Managed: true}}
	line := &site.Group{Path: []*finding.Frame{{Function: "App.Jobs.Watch", Line: 30, Own: true}}}
	leaks := func(kind *resource.Kind, caller string) *item {
		it := newItem(process, finding.Leak, kind.Name, "")
		it.main, it.lead, it.Caller = line, line, caller
		return it
	}
	for second, want := range map[*resource.Kind]int{resource.Thread: 1, resource.Handle: 2} {
		if got := foldByLine([]*item{leaks(resource.Handle, ""), leaks(second, "App.Program.Main")}); len(got) != want {
			t.Errorf("handles beside one caller's %s are %d findings, want %d", second.Plural, len(got), want)
		}
	}
}
