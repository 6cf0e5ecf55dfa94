package merge

import (
	"testing"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
)

func TestOneLineIsOneCauseThoughOneResourceIsSplitByCaller(t *testing.T) {
	process := &detect.Process{Process: &load.Process{Managed: true}}
	leaks := func(kind *resource.Kind, blame int) detect.Candidate {
		line := &frames.Group{Group: new(load.Group), Path: []*finding.Frame{{Function: "App.Jobs.Watch", Line: 30, Own: true}, {Function: "App.Program.Main"}}}
		return detect.Candidate{
			Kind: kind, Cluster: &detect.Cluster{Blame: blame}, Main: line, Site: detect.Site{Group: line},
			Evidence: []judge.Evidence{judge.Evidence{}.With(judge.Steady, true)},
		}
	}
	for second, want := range map[*resource.Kind]int{resource.Thread: 1, resource.Handle: 2} {
		if got := Merge(process, []detect.Candidate{leaks(resource.Handle, 0), leaks(second, 1)}); len(got) != want {
			t.Errorf("handles beside one caller's %s are %d causes, want %d", second.Plural, len(got), want)
		}
	}
}
