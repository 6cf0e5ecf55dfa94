// Package evntrace binds the Event Tracing for Windows calls that leaktrace makes.
//
// The structures build on any OS, so that a test can hold them against the C headers. Each
// field has the name that it has there, except that the first member stands for a union.
package evntrace

import (
	"structs"
	"unsafe"
)

// GUID converts to and from any other type with the fields of the Windows one.
type GUID struct {
	Data1        uint32
	Data2, Data3 uint16
	Data4        [8]byte
}

// wnodeHeader is WNODE_HEADER.
type wnodeHeader struct {
	_                            structs.HostLayout
	BufferSize, ProviderId       uint32
	HistoricalContext, TimeStamp uint64
	Guid                         GUID
	ClientContext, Flags         uint32
}

// Properties is EVENT_TRACE_PROPERTIES. BufferSize is in KiB and FlushTimer in seconds.
type Properties struct {
	_                                                           structs.HostLayout
	Wnode                                                       wnodeHeader
	BufferSize, MinimumBuffers, MaximumBuffers, MaximumFileSize uint32
	LogFileMode, FlushTimer, EnableFlags, AgeLimit              uint32
	NumberOfBuffers, FreeBuffers, EventsLost, BuffersWritten    uint32
	LogBuffersLost, RealTimeBuffersLost                         uint32
	LoggerThreadId                                              uintptr
	LogFileNameOffset, LoggerNameOffset                         uint32
}

// logFile is EVENT_TRACE_LOGFILEW.
type logFile struct {
	_                              structs.HostLayout
	LogFileName, LoggerName        *uint16
	CurrentTime                    int64
	BuffersRead, ProcessTraceMode  uint32
	CurrentEvent                   [88]byte
	LogfileHeader                  [280]byte
	BufferCallback                 uintptr
	BufferSize, Filled, EventsLost uint32
	EventRecordCallback            uintptr
	IsKernelTrace                  uint32
	Context                        uintptr
}

// Descriptor is EVENT_DESCRIPTOR.
type Descriptor struct {
	_                               structs.HostLayout
	Id                              uint16
	Version, Channel, Level, Opcode uint8
	Task                            uint16
	Keyword                         uint64
}

// Header is EVENT_HEADER.
type Header struct {
	_                                      structs.HostLayout
	Size, HeaderType, Flags, EventProperty uint16
	ThreadId, ProcessId                    uint32
	TimeStamp                              int64
	ProviderId                             GUID
	EventDescriptor                        Descriptor
	ProcessorTime                          uint64
	ActivityId                             GUID
}

// PointerSize is the width of the pointers in the event's payload.
func (h *Header) PointerSize() uint8 {
	if h.Flags&headerFlag32Bit != 0 {
		return 4
	}
	return 8
}

// Record is EVENT_RECORD. It and all that it points to are valid only during the callback.
type Record struct {
	_                                 structs.HostLayout
	EventHeader                       Header
	BufferContext                     uint32
	ExtendedDataCount, UserDataLength uint16
	ExtendedData                      *Item
	UserData                          *byte
	UserContext                       uintptr
}

// Payload returns the event's own data.
func (r *Record) Payload() []byte { return unsafe.Slice(r.UserData, r.UserDataLength) }

// Items returns what Windows added to the event, such as a stack.
func (r *Record) Items() []Item { return unsafe.Slice(r.ExtendedData, r.ExtendedDataCount) }

// Item is EVENT_HEADER_EXTENDED_DATA_ITEM.
type Item struct {
	_                               structs.HostLayout
	Reserved1, ExtType, _, DataSize uint16
	DataPtr                         *byte
}

// Data returns the item's contents.
func (i *Item) Data() []byte { return unsafe.Slice(i.DataPtr, i.DataSize) }

// ClassicEvent is CLASSIC_EVENT_ID: a kernel event's class and opcode.
type ClassicEvent struct {
	_         structs.HostLayout
	EventGuid GUID
	Type      uint8
	Reserved  [7]uint8
}

// enableParameters is ENABLE_TRACE_PARAMETERS.
type enableParameters struct {
	_                                     structs.HostLayout
	Version, EnableProperty, ControlFlags uint32
	SourceId                              GUID
	EnableFilterDesc                      *dataDescriptor
	FilterDescCount                       uint32
}

// dataDescriptor is EVENT_FILTER_DESCRIPTOR, and also EVENT_DATA_DESCRIPTOR, whose Type is 0.
// Ptr is a pointer rather than an integer so that Go keeps the data alive and in place.
type dataDescriptor struct {
	_          structs.HostLayout
	Ptr        unsafe.Pointer
	Size, Type uint32
}

func describe[T any](kind uint32, data []T) dataDescriptor {
	return dataDescriptor{Ptr: unsafe.Pointer(&data[0]), Size: uint32(len(data)) * uint32(unsafe.Sizeof(data[0])), Type: kind}
}

// providerInstance is TRACE_PROVIDER_INSTANCE_INFO.
type providerInstance struct {
	_                                   structs.HostLayout
	NextOffset, EnableCount, Pid, Flags uint32
}

// Bits of Properties.LogFileMode and Properties.EnableFlags.
const (
	ModeRealTime = 0x00000100
	// modeIndependent keeps another session's full buffers from costing this one its events.
	modeIndependent  = 0x08000000
	ModePagedMemory  = 0x01000000
	ModeSystemLogger = 0x02000000

	FlagProcess     = 0x00000001
	FlagThread      = 0x00000002
	FlagImageLoad   = 0x00000004
	FlagNoSysConfig = 0x10000000
)

const (
	wnodeTracedGUID = 0x00020000
	headerFlag32Bit = 0x0020

	controlQuery, controlStop, controlFlush = 0, 1, 3

	processRealTime, processRawTimestamp, processEventRecord = 0x100, 0x1000, 0x10000000

	infoProviderInstances, infoStackEvents, infoGroupMasks = 1, 3, 4

	enableProvider, enableVersion, enableStacks = 1, 2, 0x4

	instancePreEnabled = 0x2
)
