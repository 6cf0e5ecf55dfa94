// Package correlate joins opens to closes, stacks, threads and collections, and turns
// one stream of events into the rows of a trace. It knows stacks, never sites or
// verdicts. Its memory follows open handles and distinct stacks, not events.
package correlate

import (
	"leaktrace/event"
	"leaktrace/internal/source"
	"leaktrace/internal/table"
)

// Row is a row for trace.Writer. It is reused after the call that delivers it; slices in it are not.
type Row = interface{ Table() string }

// Options configures a Correlator.
type Options struct {
	Scope Scope
	// Kernel is the stream's event.Info.Kernel.
	Kernel bool
	// KeepSurvivors writes events only for handles that stay open for a minute, or to the end. Counts stay whole.
	KeepSurvivors bool
	// IDs must be shared by the correlators that write to one trace, which must then take turns. It may be nil.
	IDs *IDs
}

// IDs hands out the ids that are unique within a trace. The zero value is ready for use.
type IDs struct {
	stream  int32
	process table.ProcessKey
	stack   table.StackID
	handle  table.HandleID
}

// Correlator follows one stream. It is not safe for concurrent use.
type Correlator struct {
	options      Options
	emit         func(Row)
	ids          *IDs
	now          event.Time
	stream       int32
	capabilities capabilities

	processes map[event.PID]*process
	// exited holds, oldest first, the processes whose handle tables may still be being swept.
	exited []*process
	// threadOwners says whose code a thread runs, which an event's header does not.
	threadOwners   map[event.TID]*process
	processObjects map[event.Address]table.ProcessKey
	names          objectNames
	rundown        rundown
	gui            guiObjects
	// lastLoss is when events last went missing, if lossy.
	lastLoss event.Time
	lossy    bool

	spareHandles []*handle
	// The rows of the hot path are kept here, since passing a local's address would allocate.
	eventRow    table.HandleEvent
	nameRow     table.ObjectName
	countRow    table.StackCount
	unclosedRow table.Unclosed
}

// New returns a Correlator that sends its rows to emit.
func New(emit func(Row), options Options) *Correlator {
	if options.IDs == nil {
		options.IDs = new(IDs)
	}
	options.IDs.stream++
	return &Correlator{
		options: options, emit: emit, ids: options.IDs, stream: options.IDs.stream,
		processes:      map[event.PID]*process{},
		threadOwners:   map[event.TID]*process{},
		processObjects: map[event.Address]table.ProcessKey{},
	}
}

// Consume takes the stream's next event. It is an event.Sink.
func (c *Correlator) Consume(e event.Event) {
	if len(c.gui.newborn) > 0 {
		c.countNewborn(e)
	}
	if h, ok := e.(*event.Handle); ok {
		c.now, c.capabilities.handles = max(c.now, h.Time), true
		c.kernelHandle(h)
		return
	}
	c.now = max(c.now, e.Head().Time)
	switch e := e.(type) {
	case *source.Descriptor:
		c.descriptor(e)
	case *source.ThreadStack:
		c.threadStack(e)
	case *source.GUIObject:
		c.guiObject(e)
	case *event.HandlesListed:
		c.rundown.finish()
	case *event.Process:
		c.processEvent(e)
	case *event.Thread:
		c.capabilities.threads = true
		c.kernelThread(e)
	case *event.Module:
		c.module(e)
	case *event.Loss:
		c.lossy, c.lastLoss = true, max(c.lastLoss, e.Time)
		c.emit(&table.Loss{At: at(e.Time), Cause: string(e.Cause), Events: e.Events, Buffers: e.Buffers, Detail: e.Detail, Stream: c.stream})
	case *source.Capability:
		c.capabilities.add(e)
	default:
		if p := c.process(e.Head().PID); p.target {
			c.runtimeEvent(p, e)
		}
	}
}

// Provisional passes add the rows that describe what is still in progress: open handles,
// unfinished intervals, running timers. It changes nothing, so the stream can go on.
func (c *Correlator) Provisional(add func(Row)) {
	for _, p := range c.processesInOrder() {
		c.remainder(p, add)
	}
}

// Finish ends the stream and emits all that was in progress.
func (c *Correlator) Finish() {
	for _, p := range c.processesInOrder() {
		c.retire(p)
	}
}

func at(t event.Time) table.At { return table.At{Nanos: int64(t)} }

func opOf(phase event.Phase) string {
	switch phase {
	case event.Start:
		return table.OpStart
	case event.End:
		return table.OpEnd
	default:
		return table.OpSeen
	}
}
