package evntrace

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// The tracing calls have lived in sechost.dll since Windows 8.1; advapi32.dll only passes them on.
var (
	sechost               = windows.NewLazySystemDLL("sechost.dll")
	startTrace            = sechost.NewProc("StartTraceW")
	controlTrace          = sechost.NewProc("ControlTraceW")
	queryAllTraces        = sechost.NewProc("QueryAllTracesW")
	traceSetInformation   = sechost.NewProc("TraceSetInformation")
	traceQueryInformation = sechost.NewProc("TraceQueryInformation")
	enableTraceEx2        = sechost.NewProc("EnableTraceEx2")
	enumerateTraceGuidsEx = sechost.NewProc("EnumerateTraceGuidsEx")
	openTrace             = sechost.NewProc("OpenTraceW")
	processTrace          = sechost.NewProc("ProcessTrace")
	closeTrace            = sechost.NewProc("CloseTrace")

	advapi32        = windows.NewLazySystemDLL("advapi32.dll")
	eventRegister   = advapi32.NewProc("EventRegister")
	eventWrite      = advapi32.NewProc("EventWrite")
	eventUnregister = advapi32.NewProc("EventUnregister")

	kernel32                  = windows.NewLazySystemDLL("kernel32.dll")
	queryPerformanceCounter   = kernel32.NewProc("QueryPerformanceCounter")
	queryPerformanceFrequency = kernel32.NewProc("QueryPerformanceFrequency")

	ntQueryObject = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtQueryObject")
)

// call makes a call that returns its error code, as nearly all of ETW's do.
//
//go:uintptrescapes
func call(proc *windows.LazyProc, arguments ...uintptr) error {
	if err := proc.Find(); err != nil {
		return err
	}
	if code, _, _ := proc.Call(arguments...); uint32(code) != 0 {
		return os.NewSyscallError(proc.Name, windows.Errno(uint32(code)))
	}
	return nil
}

// Now reads the clock that stamps events.
func Now() int64 { return readCounter(queryPerformanceCounter) }

// Frequency is that clock's ticks a second.
func Frequency() int64 { return readCounter(queryPerformanceFrequency) }

func readCounter(proc *windows.LazyProc) (value int64) {
	_, _, _ = proc.Call(uintptr(unsafe.Pointer(&value))) // documented never to fail
	return value
}
