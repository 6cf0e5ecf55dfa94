// Package decode turns ETW records, live or from a file, into events with their stacks attached.
package decode

import (
	"fmt"
	"math"
	"sync"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/windows/wire"
)

// StackWait is how long an event waits for its stack, in trace time.
// The longest delay seen in real recordings is 405 ms.
const StackWait = time.Second

// Options configure a Decoder. Only Clock is required.
type Options struct {
	Clock wire.Clock
	// LossCounted says that the source reports its loss totals through Loss,
	// so a mark that only says "something was lost here" adds no count.
	LossCounted bool
	// Identify completes a module that the trace gives no PDB for, just before it is emitted.
	Identify func(*event.Module)
	// Ahead is set for a file, which can be searched for what comes later.
	Ahead Lookahead
	// WholeFrom is when a circular log becomes whole, or 0. Earlier opens and
	// closes are dropped, since their counterparts may have been overwritten.
	WholeFrom wire.Ticks
}

// Lookahead finds facts that a trace states only after their use.
type Lookahead interface {
	// TypeName returns the name of an object type, or "".
	TypeName(index uint16) string
	// CachedStack returns the frames that a key stood for at a time, or nil.
	CachedStack(key event.Address, kernel bool, at wire.Ticks) []event.Address
	// Evict passes a definition of a key, after which the key stands for another stack.
	Evict(key event.Address, kernel bool, at wire.Ticks)
}

// Decoder takes records in time order and emits events in the same order.
// Only Describe may be called from another goroutine.
type Decoder struct {
	options Options
	sink    event.Sink
	wait    wire.Ticks
	now     wire.Ticks
	window  window

	types      []string
	paths      paths
	identities map[imageKey]identity
	versions   map[fileKey]string
	listing    listing
	losses     losses
	clr        clr.Decoder

	// The values that the sink is lent.
	handle    event.Handle
	process   event.Process
	thread    event.Thread
	module    event.Module
	gui       source.GUIObject
	clrRecord clr.Record
	frames    []event.Address

	mu            sync.Mutex
	handleTracing bool
	host          string
}

// New returns a Decoder that emits to sink.
func New(sink event.Sink, options Options) *Decoder {
	return &Decoder{
		options:    options,
		sink:       sink,
		wait:       options.Clock.Span(StackWait),
		window:     newWindow(),
		identities: map[imageKey]identity{},
		losses:     losses{gapUntil: options.WholeFrom, overwriting: options.WholeFrom != 0},
	}
}

// Describe adds to info what the records so far have said of the recording.
func (d *Decoder) Describe(info *event.Info) {
	d.mu.Lock()
	defer d.mu.Unlock()
	info.HandleTracing = info.HandleTracing || d.handleTracing
	if d.host != "" {
		info.Host = d.host
	}
}

// Decode takes the next record, and copies what it keeps of it.
// A record older than its predecessor is given the predecessor's time.
func (d *Decoder) Decode(r *wire.Record) {
	d.now = max(d.now, r.Ticks)
	if d.losses.overwriting && d.overwritten(r) {
		return
	}
	switch r.Provider {
	case wire.Other:
		return
	case wire.StackWalk:
		d.takeStack(r)
	case wire.Object:
		d.takeObject(r)
	case wire.Process, wire.Thread, wire.Image:
		d.takeSystem(r)
	case wire.Runtime, wire.Rundown, wire.Framework:
		d.takeManaged(r)
	case wire.Win32k:
		d.takeGUI(r)
	case wire.Header:
		d.takeHeader(r)
	case wire.ImageIdentity:
		d.takeIdentity(r)
	case wire.Lost:
		d.MarkLoss(r.ID != wire.OpEventsLost)
	case wire.Config, wire.SystemPaths:
		d.takeMachine(r)
	}
	d.release()
}

// Advance says that no record older than now is still to come, so that events stop waiting on a quiet trace.
func (d *Decoder) Advance(now wire.Ticks) {
	d.now = max(d.now, now)
	d.release()
}

// Flush emits every event that is still held, with as much of its stack as has come.
func (d *Decoder) Flush() {
	if d.losses.overwriting {
		d.reportOverwritten()
	}
	for !d.window.empty() {
		d.emitOldest()
	}
	d.reportUndecoded(d.options.Clock.Time(d.now))
}

// release emits the oldest events, up to the first that has reason to wait.
func (d *Decoder) release() {
	for !d.window.empty() {
		e := d.window.oldest()
		if e.wantsStack && d.now-e.at <= d.wait {
			return
		}
		// An image's identity shares its timestamp, and may come after it.
		if e.provider == wire.Image && d.now == e.at {
			return
		}
		d.emitOldest()
	}
}

// hold copies a record into the window.
func (d *Decoder) hold(r *wire.Record, wantsStack bool) {
	d.makeRoom(len(r.Payload), MaxFrames)
	e := d.window.push(r, d.now)
	e.wantsStack = wantsStack && e.tid != 0
	if len(r.Stack) > 0 {
		e.user, e.wantsStack = d.window.storeFrames(r.Stack, r.FrameSize), false
	}
}

// makeRoom cuts short the wait of the oldest events until the window can take one more.
func (d *Decoder) makeRoom(payload, frames int) {
	for !d.window.fits(payload, frames) && !d.window.empty() {
		d.emitOldest()
	}
}

func (d *Decoder) emitOldest() {
	e := d.window.oldest()
	header := event.Header{
		Time: d.options.Clock.Time(e.at), PID: event.PID(e.pid), TID: event.TID(e.tid),
		Stack: d.stackOf(e), StackBorrowed: e.borrowed,
	}
	if !d.emit(e, &header, fields{data: d.window.payload.get(e.payload), pointerSize: int(e.pointerSize)}) {
		d.undecoded(header.Time, e)
	}
	d.window.pop()
}

// emit decodes a held record for the sink, and reports whether its payload was whole.
func (d *Decoder) emit(e *entry, header *event.Header, f fields) bool {
	switch e.provider {
	case wire.Object:
		return d.emitHandle(e, header, &f)
	case wire.Process:
		return d.emitProcess(e, header, &f)
	case wire.Thread:
		return d.emitThread(e, header, &f)
	case wire.Image:
		return d.emitModule(e, header, &f)
	case wire.Header:
		d.sink(&event.HandlesListed{Header: event.Header{Time: header.Time}})
	case wire.Win32k:
		return d.emitGUI(e, header, &f)
	case wire.Lost:
		d.emitLoss(header.Time)
	default:
		return d.emitManaged(e, header, f.data)
	}
	return true
}

// SetTypeName names an object type, for the handles not yet emitted.
func (d *Decoder) SetTypeName(index uint16, name string) {
	if missing := int(index) + 1 - len(d.types); missing > 0 {
		d.types = append(d.types, make([]string, missing)...)
	}
	d.types[index] = name
}

func (d *Decoder) typeName(index uint16) string {
	if int(index) < len(d.types) && d.types[index] != "" {
		return d.types[index]
	}
	var name string
	if d.options.Ahead != nil {
		name = d.options.Ahead.TypeName(index)
	}
	if name == "" {
		name = fmt.Sprintf("Type%d", index)
	}
	d.SetTypeName(index, name)
	return name
}

// Forever is the end of a gap that never closes.
const Forever wire.Ticks = math.MaxInt64
