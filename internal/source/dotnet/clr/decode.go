package clr

import (
	"fmt"

	"leaktrace/event"
)

// Record is one undecoded event of a Provider.
type Record struct {
	event.Header
	Provider Provider
	ID       uint16
	Version  uint8
	// PointerSize is the traced process's: 4 or 8.
	PointerSize int
	Payload     []byte
}

// Decoder turns the records of one stream into events. The zero value is ready to use.
type Decoder struct {
	payload
	record *Record
	sink   event.Sink

	// startedGCs holds each process's latest start of a collection, until one ends.
	startedGCs map[event.PID]startedGC
	typeNames  map[string]string

	// The frequent and the large events are reused.
	allocation    Allocation
	setHandle     SetHandle
	destroyHandle DestroyHandle
	finalize      Finalize
	timer         Timer
	namedType     Type
	generation    GenerationRange
	survivors     Survivors
	nodes         Nodes
	edges         Edges
	roots         Roots
	dependents    Dependents
}

// Decode sends sink the events that r holds, which for an unknown id are none. Newer versions
// of an event only append fields, so a long payload is accepted; a short one is an error.
func (d *Decoder) Decode(r *Record, sink event.Sink) error {
	d.rest, d.wide, d.short = r.Payload, r.PointerSize == 8, false
	d.record, d.sink = r, sink
	switch r.Provider {
	case RuntimeProvider:
		d.runtimeEvent()
	case RundownProvider:
		d.rundownEvent()
	case FrameworkProvider:
		d.frameworkEvent()
	case SamplerProvider:
		d.emit(&ThreadSample{r.Header})
	}
	if d.short {
		return fmt.Errorf("event %d version %d of %s is cut short at %d bytes", r.ID, r.Version, r.Provider, len(r.Payload))
	}
	return nil
}

// emit passes on an event whose fields were all there.
func (d *Decoder) emit(e event.Event) {
	if !d.short {
		d.sink(e)
	}
}

// The comments give the names in the runtime's manifest, ClrEtwAll.man.
func (d *Decoder) runtimeEvent() {
	switch d.record.ID {
	case 1: // GCStart
		d.gcStart()
	case 2: // GCEnd
		d.gcEnd()
	case 4: // GCHeapStats
		d.heapStats()
	case 10: // GCAllocationTick
		d.allocationTick()
	case 13: // GCFinalizersEnd
		d.emit(&Finalizers{Header: d.record.Header, Phase: event.End})
	case 14: // GCFinalizersBegin
		d.emit(&Finalizers{Header: d.record.Header, Phase: event.Start})
	case 15: // BulkType
		d.bulkType()
	case 16: // GCBulkRootEdge
		d.bulkRoots()
	case 17: // GCBulkRootConditionalWeakTableElementEdge
		d.bulkDependents()
	case 18: // GCBulkNode
		d.bulkNodes()
	case 19: // GCBulkEdge
		d.bulkEdges()
	case 20, 32: // GCSampledObjectAllocationHigh, GCSampledObjectAllocationLow
		d.objectAllocation()
	case 21: // GCBulkSurvivingObjectRanges
		d.bulkSurvivors(false)
	case 22: // GCBulkMovedObjectRanges
		d.bulkSurvivors(true)
	case 23: // GCGenerationRange
		d.generationRange()
	case 29: // FinalizeObject
		d.finalizeObject()
	case 30: // SetGCHandle
		d.setGCHandle()
	case 31: // DestroyGCHandle
		d.destroyGCHandle()
	case 36: // GCBulkRootCCW
		d.bulkCOMRoots()
	case 38: // GCBulkRootStaticVar
		d.bulkStatics()
	case 50: // ThreadPoolWorkerThreadStart
		d.worker(WorkerStart)
	case 51: // ThreadPoolWorkerThreadStop
		d.worker(WorkerStop)
	case 70: // ThreadCreating
		d.emit(&Thread{Header: d.record.Header, Stage: ThreadCreating, ID: uint64(d.pointer())})
	case 85: // ThreadCreated
		d.thread(ThreadCreated)
	case 86: // ThreadTerminated
		d.emit(&Thread{Header: d.record.Header, Stage: ThreadTerminated, ID: d.u64()})
	case 143: // MethodLoadVerbose
		d.method(event.Start)
	case 144: // MethodUnloadVerbose
		d.method(event.End)
	case 152: // ModuleLoad
		d.module(event.Start)
	case 153: // ModuleUnload
		d.module(event.End)
	case 154: // AssemblyLoad
		d.assembly()
	case 187: // RuntimeInformationStart
		d.runtimeInformation()
	case 190: // MethodILToNativeMap
		d.ilMap()
	case 303: // AllocationSampled
		d.allocationSample()
	}
}

// Most rundown events have one id for a rundown at the start and the next for one at the end.
func (d *Decoder) rundownEvent() {
	switch d.record.ID {
	case 143, 144: // MethodDCStartVerbose
		d.method(event.Seen)
	case 145, 146: // DCStartComplete
		d.emit(&RundownDone{d.record.Header})
	case 149, 150: // MethodDCStartILToNativeMap
		d.ilMap()
	case 153, 154: // ModuleDCStart
		d.module(event.Seen)
	case 155, 156: // AssemblyDCStart
		d.assembly()
	case 159: // ThreadDC
		d.thread(ThreadSeen)
	case 187: // RuntimeInformationDCStart
		d.runtimeInformation()
	}
}

func (d *Decoder) frameworkEvent() {
	switch d.record.ID {
	case 150: // ThreadTransferSend
		d.threadTransfer(false)
	case 151: // ThreadTransferReceive
		d.threadTransfer(true)
	}
}
