package evntrace

import (
	"errors"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"
)

// MaxPIDs is the most that one Filter can name.
const MaxPIDs = 8

// Filter limits a provider to some processes. The zero Filter admits them all.
type Filter struct {
	// PIDs must be running already.
	PIDs []uint32
	// Executables are file names with their extensions. They admit later instances too.
	Executables []string
}

// Request is what a session wants of a user-mode provider.
type Request struct {
	Provider GUID
	Level    uint8
	Keywords uint64
	// StackEvents are the ids of the events that get a stack as an extended item.
	StackEvents []uint16
}

// Enable replaces the session's request and filter for a provider. It does not
// wait for the processes to take notice, since a suspended one never would.
func (s Session) Enable(r Request, f Filter) error {
	const pidFilter, executableFilter, stackFilter = 0x80000004, 0x80000008, 0x80001000
	parameters := enableParameters{Version: enableVersion}
	var filters []dataDescriptor
	if len(f.PIDs) > 0 {
		filters = append(filters, describe(pidFilter, f.PIDs))
	}
	if len(f.Executables) > 0 {
		names, err := windows.UTF16FromString(strings.Join(f.Executables, ";"))
		if err != nil {
			return err
		}
		filters = append(filters, describe(executableFilter, names))
	}
	if len(r.StackEvents) > 0 {
		// EVENT_FILTER_EVENT_ID: FilterIn and a reserved byte, the count, the ids.
		filters = append(filters, describe(stackFilter, append([]uint16{1, uint16(len(r.StackEvents))}, r.StackEvents...)))
		parameters.EnableProperty = enableStacks
	}
	parameters.EnableFilterDesc, parameters.FilterDescCount = unsafe.SliceData(filters), uint32(len(filters))
	return call(enableTraceEx2, uintptr(s.handle), uintptr(unsafe.Pointer(&r.Provider)), enableProvider,
		uintptr(r.Level), uintptr(r.Keywords), 0, 0, uintptr(unsafe.Pointer(&parameters)))
}

// Hosts lists the processes that have registered a provider, in ascending order.
func Hosts(provider GUID) ([]uint32, error) {
	var words []uint32
	for size := uint32(4096); len(words) == 0; {
		words = make([]uint32, size/4+1)
		err := call(enumerateTraceGuidsEx, infoProviderInstances, uintptr(unsafe.Pointer(&provider)), unsafe.Sizeof(provider),
			uintptr(unsafe.Pointer(&words[0])), uintptr(4*len(words)), uintptr(unsafe.Pointer(&size)))
		switch {
		case errors.Is(err, windows.ERROR_INSUFFICIENT_BUFFER):
			words = nil
		case errors.Is(err, windows.ERROR_WMI_GUID_NOT_FOUND):
			return nil, nil
		case err != nil:
			return nil, err
		}
	}
	// TRACE_GUID_INFO, a count and a reserved word, precedes the instances.
	var pids []uint32
	for left, at := words[0], uint32(2); left > 0; left-- {
		instance := (*providerInstance)(unsafe.Pointer(&words[at]))
		if instance.Flags&instancePreEnabled == 0 {
			pids = append(pids, instance.Pid)
		}
		at += instance.NextOffset / 4
	}
	slices.Sort(pids)
	return slices.Compact(pids), nil
}

// Write logs one event as the given provider. The payload must not be empty.
func Write(provider GUID, descriptor Descriptor, payload []byte) error {
	var registration uintptr
	if err := call(eventRegister, uintptr(unsafe.Pointer(&provider)), 0, 0, uintptr(unsafe.Pointer(&registration))); err != nil {
		return err
	}
	data := describe(0, payload)
	err := call(eventWrite, registration, uintptr(unsafe.Pointer(&descriptor)), 1, uintptr(unsafe.Pointer(&data)))
	return errors.Join(err, call(eventUnregister, registration))
}
