package page

import (
	"slices"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/safe/plain"
)

// flame holds the paths that left something. The script builds the tree, since the reader chooses what it counts.
type flame struct {
	Frames []flameFrame `json:"frames,omitempty"`
	Paths  []flamePath  `json:"paths,omitempty"`
}

// flameFrame is a box's label: a process, a function or, at a path's end, the type left open.
type flameFrame struct {
	Name    string `json:"name"`
	Module  string `json:"module,omitempty"`
	Library bool   `json:"library,omitempty"`
}

type flamePath struct {
	// Frames indexes flame.Frames, from the process inwards.
	Frames []int `json:"frames"`
	// Resource is in words, such as "GC handles".
	Resource    string          `json:"resource"`
	Verdict     finding.Verdict `json:"verdict"`
	Outstanding int64           `json:"outstanding"`
	Finalized   int64           `json:"finalized"`
}

func newFlame(findings []finding.Finding) flame {
	var graph flame
	known := map[flameFrame]int{}
	index := func(frame flameFrame) int {
		if _, ok := known[frame]; !ok {
			known[frame] = len(graph.Frames)
			graph.Frames = append(graph.Frames, flameFrame{plain.Text(frame.Name), plain.Text(frame.Module), frame.Library})
		}
		return known[frame]
	}
	for _, f := range findings {
		if f.Reason == judge.Collected {
			continue // they are dead, so nothing holds them
		}
		for _, path := range f.Shares() {
			if path.Outstanding+path.Finalized <= 0 {
				continue
			}
			if f.Verdict == finding.Balanced && len(path.Frames) == 0 {
				path.Frames = f.Stack // it may have been diagnosed without its paths' frames
			}
			frames := []int{index(flameFrame{Name: processName(f.Process, f.PID)})}
			for _, frame := range slices.Backward(path.Frames) {
				if frame.Function == "" {
					frames = append(frames, index(flameFrame{Name: frame.String(), Library: !frame.Own}))
				} else {
					frames = append(frames, index(flameFrame{frame.Function, frame.Module, !frame.Own}))
				}
			}
			frames = append(frames, index(flameFrame{Name: f.Type}))
			graph.Paths = append(graph.Paths, flamePath{frames, resource.Named(f.Resource).Plural, f.Verdict, path.Outstanding, path.Finalized})
		}
	}
	return graph
}
