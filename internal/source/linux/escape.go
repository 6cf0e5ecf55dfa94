//go:build linux

package linux

import "errors"

var errEndedFirst = errors.New("it ended before it could be examined again")

// escape queues a process to be followed again. The kernel takes away the perf events of one whose new program
// changes its privileges. That shows as an Exit straight after the exec, before any code has been mapped.
func (t *tracker) escape(p *process) {
	p.attaching, p.pending, p.owedLists = true, nil, 2
	t.escapees = append(t.escapees, p)
}

// giveUp reports a process whose escape has left a gap.
func (t *tracker) giveUp(p *process, cause error) {
	if p.owedLists > 0 && !p.muted {
		t.lostTrack(p.pid, cause)
	}
	p.owedLists = 0
}
