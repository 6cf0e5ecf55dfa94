// Package event is the vocabulary that every source of trace data speaks.
//
// Sources reuse their event values and the memory behind slices, so that a
// record costs no allocation. A Sink copies whatever it keeps.
package event

import (
	"context"
	"time"
)

// Time counts nanoseconds since Info.Start.
type Time int64

// PID is a process id. The system reuses it once the process has gone.
type PID uint32

// TID is a thread id. The system reuses it once the thread has gone.
type TID uint64

// Address is a code or object address, widened to 64 bits.
type Address uint64

// Header says when an event happened and who caused it.
type Header struct {
	Time Time
	// PID is the process that the running thread was attached to. TID may
	// belong to another process. Both are 0 if the record names neither.
	PID PID
	TID TID
	// Stack holds return addresses, innermost first; it is empty if none was recorded.
	Stack []Address
	// StackBorrowed marks a stack whose user half was logged for a later event on the thread.
	StackBorrowed bool
}

// Head makes every type that embeds a Header an Event.
func (h *Header) Head() *Header { return h }

// Event is a pointer to one of this package's event types, or to a type that
// only leaktrace's own stages know. A Sink ignores the types it does not know.
type Event interface{ Head() *Header }

// Sink receives events in time order. An event is valid only during the call.
type Sink func(Event)

// Source is one ordered stream of events: a file, a set of files or a live session.
type Source interface {
	// Info describes the stream. It may be called at any time, from any goroutine.
	Info() Info
	// Read sends every event to sink, from one goroutine at a time. Damage and
	// truncation arrive as Loss events; an error means that ctx ended or that
	// the stream could not be read at all.
	Read(ctx context.Context, sink Sink) error
}

// Info describes a Source. Start, Format and Kernel are fixed before Read; the rest may grow during it.
type Info struct {
	Start time.Time
	// Format is "etl", "etw", "perf", "nettrace" or "eventpipe".
	Format string
	// Kernel is true if processes, threads and modules come from the kernel.
	Kernel bool
	// HandleTracing is true if kernel handle events were switched on, even if none arrived.
	HandleTracing bool
	// Host and OS describe the recorded machine, where the stream says.
	Host, OS string
	// Records counts the input's records so far, used or not.
	Records int64
	// Latest is the time of the last of them, if that may be later than the last event.
	Latest Time
	// Progress runs from 0 to 1 for a file and stays 0 for a live stream.
	Progress float64
}
