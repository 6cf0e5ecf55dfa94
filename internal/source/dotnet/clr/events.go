// Package clr decodes the .NET runtime's event payloads, which are the same over ETW and EventPipe.
package clr

import "leaktrace/event"

// Runtime identifies the runtime that a process loaded.
type Runtime struct {
	event.Header
	// Framework is true for .NET Framework, whose timer ids are object addresses.
	Framework   bool
	Version     string
	CommandLine string
}

// TypeID is the runtime's identifier for a type within one process.
type TypeID uint64

// Type names a TypeID. It may come before or after the id's first use, and Name may be empty.
type Type struct {
	event.Header
	ID                           TypeID
	Module                       uint64
	Name                         string
	Delegate, Finalizable, Array bool
}

// Allocation stands for Count objects of Bytes bytes in all.
type Allocation struct {
	event.Header
	Type TypeID
	// TypeName is carried by samples only.
	TypeName event.UTF16
	// Object is the address of the last of the objects, or 0.
	Object       event.Address
	Count, Bytes uint64
	// Sample marks an allocation tick or random sample: Bytes is its weight, not the object's size.
	Sample bool
	// Size is a sampled object's own, or 0 if the runtime does not say.
	Size uint64
}

// Finalizers brackets one pass of the finalizer thread, which the header names.
type Finalizers struct {
	event.Header
	Phase event.Phase
}

// Finalize announces that an object's finalizer is about to run.
type Finalize struct {
	event.Header
	Type   TypeID
	Object event.Address
}

// HandleKind is the runtime's kind of GC handle.
type HandleKind uint32

// The kinds that the program can ask for; the runtime has more.
const (
	WeakShort HandleKind = 0
	WeakLong  HandleKind = 1
	Strong    HandleKind = 2
	Pinned    HandleKind = 3
)

// SetHandle stores a target in a GC handle. It creates the handle only if ID is not live.
type SetHandle struct {
	event.Header
	ID, Object event.Address
	Kind       HandleKind
}

// DestroyHandle frees a GC handle.
type DestroyHandle struct {
	event.Header
	ID event.Address
}

// HeapStats follows the end of a collection.
type HeapStats struct {
	event.Header
	// Sizes holds generations 0 to 2, the large-object heap and the pinned heap.
	Sizes     [5]uint64
	GCHandles uint32
}

// GenerationRange places part of a generation. One set precedes a collection's work and one follows it.
type GenerationRange struct {
	event.Header
	Generation     uint8
	Start          event.Address
	Used, Reserved uint64
}

// Move is a run of objects that survived a collection. Old equals New if they stayed in place.
type Move struct {
	Old, New event.Address
	Length   uint64
}

// Survivors lists some of the runs that survived the current collection.
type Survivors struct {
	event.Header
	Moves []Move
}

// ThreadStage tells apart the runtime's thread events.
type ThreadStage uint8

// The stages.
const (
	// ThreadCreating comes from the starter, with its stack.
	ThreadCreating ThreadStage = iota + 1
	// ThreadCreated ties ID to OSThread and gives the role.
	ThreadCreated
	// ThreadSeen is ThreadCreated in a rundown.
	ThreadSeen
	// ThreadTerminated is sent by .NET Framework only.
	ThreadTerminated
	// WorkerStart and WorkerStop come from the pool thread itself and carry no ID.
	WorkerStart
	WorkerStop
)

// Thread is a step in a managed thread's life.
type Thread struct {
	event.Header
	Stage               ThreadStage
	ID                  uint64
	OSThread            event.TID
	GC, Finalizer, Pool bool
}

// ThreadSample is where the header's thread was at a moment.
type ThreadSample struct{ event.Header }

// Timer is the arming of a timer, with the armer's stack, or one firing, on the callback's thread.
type Timer struct {
	event.Header
	Fired bool
	ID    uint64
	// DueMillis and PeriodMillis are -1 for never, and where the runtime does not say.
	DueMillis, PeriodMillis int32
}

// Method places one compiled body of a managed method.
type Method struct {
	event.Header
	Phase                        event.Phase
	ID, ReJIT                    uint64
	Module                       uint64
	Start                        event.Address
	Size, Token                  uint32
	TypeName, Name               string
	Dynamic, Jitted, Unoptimized bool
}

// ILMap pairs native offsets in one body of a method with IL offsets, unsorted.
type ILMap struct {
	event.Header
	Method, ReJIT uint64
	IL, Native    []int32
}

// Module is the load, unload or sighting of an assembly. The PDB fields are as in event.Module.
type Module struct {
	event.Header
	Phase            event.Phase
	ID, Assembly     uint64
	Path             string
	PDBPath, PDBGUID string
	PDBAge           uint32
}

// Assembly gives the version of the Module that is loaded next, or that a rundown has just listed.
type Assembly struct {
	event.Header
	ID      uint64
	Version string
}

// RundownDone ends a start or end rundown of the header's process.
type RundownDone struct{ event.Header }
