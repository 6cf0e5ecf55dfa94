package detect

import (
	"cmp"
	"slices"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Neighbour is the other processes that have a part in a candidate. One of the first three fields is set.
type Neighbour struct {
	// Children inherited them, Opener put them there, and Closers close all the others.
	Children []*load.Process
	Opener   *load.Process
	Closers  []*load.Process
	// Died has the closer that started nearest to each outstanding one, if it exited afterwards.
	Died []*load.Process
}

func (p *Process) neighbourOf(c *Candidate) (*Neighbour, error) {
	if !c.Decision().Listed() {
		return nil, nil
	}
	var children []*load.Process
	var closedElsewhere int64
	for _, g := range c.Cluster.Groups {
		children = append(children, g.Children...)
		closedElsewhere += g.ClosedElsewhere
	}
	switch calls := c.Main.Calls; {
	case children != nil:
		return &Neighbour{Children: children}, nil
	case calls != nil && calls.Owner.Process != p.Owner.Process:
		return &Neighbour{Opener: p.Trace.Process(calls.Owner)}, nil
	case closedElsewhere > 0 && 2*closedElsewhere >= c.Opened-c.Outstanding:
		return p.closersOf(c)
	}
	return nil, nil
}

func (p *Process) closersOf(c *Candidate) (*Neighbour, error) {
	pids := map[int32]bool{}
	err := trace.Scan(p.Trace.Reader, func(e *table.HandleEvent) {
		if e.Process == p.Owner.Process && e.Type == c.Main.Type && e.ClosedBy == table.ByOtherProcess {
			pids[e.ActorPID] = true
		}
	})
	names := map[string]bool{}
	for _, other := range p.Trace.Processes {
		names[other.Name] = names[other.Name] || pids[other.PID]
	}
	n := &Neighbour{Closers: Filter(p.Trace.Processes, func(other *load.Process) bool { return names[other.Name] && other != p.Process })}
	if n.Closers == nil {
		return n, err
	}
	for _, opened := range c.Cluster.OpenTimes {
		distance := func(other *load.Process) int64 { return max(other.Start-opened, opened-other.Start) }
		nearest := slices.MinFunc(n.Closers, func(a, b *load.Process) int { return cmp.Compare(distance(a), distance(b)) })
		if nearest.Exited && nearest.End > opened {
			n.Died = append(n.Died, nearest)
		}
	}
	return n, err
}
