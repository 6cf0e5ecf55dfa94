package correlate

import "leaktrace/event"

// snapshots is the state of a process's heap dumps.
type snapshots struct{}

// dumpEvent takes a piece of a heap dump.
func (c *Correlator) dumpEvent(p *process, _ event.Event) {
	if gc := p.managed.collector.current(); gc != nil {
		c.applyMoves(p, gc)
		gc.row.Snapshot = true
	}
}

// endSnapshot is called at the end of every collection, after its moves have been applied.
func (c *Correlator) endSnapshot(*process, *collection) {}

// snapshotRemainder passes on the rows of a dump that has not ended, without changing anything.
func (c *Correlator) snapshotRemainder(*process, func(Row)) {}
