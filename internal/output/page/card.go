package page

import (
	"fmt"

	"leaktrace/internal/finding"
	"leaktrace/internal/output"
	"leaktrace/internal/safe/plain"
)

func hasCard(f *finding.Finding) bool { return f.Noteworthy() || f.Listed() }

// card is a finding that is shown in full.
type card struct {
	*finding.Finding
	Index int
	// Anchor names the finding and its process, since several processes can have one finding. links.js reads it.
	Anchor string
	Open   bool
	// Elsewhere counts the same finding in other processes, for the summary.
	Elsewhere string
	Frames    capped[stackFrame]
}

// stackFrame is a frame, and whether it is the line to change.
type stackFrame struct {
	finding.Frame
	Blamed bool
}

// newCard keeps each Anchor unique by counting its uses in anchors.
func newCard(f *finding.Finding, index int, anchors map[string]int) card {
	c := card{Finding: f, Index: index, Open: f.Listed() && index < maxSummary}
	place := fmt.Sprintf("finding-%s/%d.%d", f.ID, f.PID, f.ProcessKey)
	if anchors[place]++; anchors[place] > 1 {
		place += fmt.Sprint(".", anchors[place])
	}
	c.Anchor = place + "/" + plain.Text(f.Process)
	var frames []stackFrame
	for i, frame := range f.Stack {
		frames = append(frames, stackFrame{frame, i == f.Blamed()})
	}
	c.Frames = capAt(max(maxFrames, f.Blamed()+1), frames)
	return c
}

// Lead is the line to change, and Helper the site beneath it if that is another.
func (c card) Lead() finding.Frame { return c.Stack[c.Blamed()] }

func (c card) Helper() *finding.Frame {
	if c.Blamed() == 0 {
		return nil
	}
	return &c.Stack[0]
}

// Text is what the Copy button takes.
func (c card) Text() string { return output.FindingText(*c.Finding) }

// Explanation gives the numbers and the rules behind the verdict.
func (c card) Explanation() []output.Ground { return output.Grounds(c.Finding) }

// Stacks counts the distinct chains of functions that left something.
func (c card) Stacks() int {
	distinct := map[string]bool{}
	for _, path := range c.Paths {
		if path.Outstanding+path.Finalized > 0 {
			distinct[fmt.Sprint(path.Frames)] = true
		}
	}
	return len(distinct)
}
