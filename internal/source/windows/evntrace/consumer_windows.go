package evntrace

import (
	"context"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Go never frees a callback, so one serves every session, and finds its receiver by the record's context.
var (
	receivers   sync.Map
	lastContext atomic.Uintptr
	callback    = sync.OnceValue(func() uintptr {
		return windows.NewCallback(func(r *Record) uintptr {
			if receive, ok := receivers.Load(r.UserContext); ok {
				receive.(func(*Record))(r)
			}
			return 0
		})
	})
)

// Consume passes the named session's records, with raw timestamps, to receive.
// It returns once the session has stopped and every record is delivered, or some time after ctx ends.
func Consume(ctx context.Context, session string, receive func(*Record)) error {
	name, err := windows.UTF16PtrFromString(session)
	if err != nil {
		return err
	}
	options := &logFile{
		LoggerName: name, ProcessTraceMode: processRealTime | processEventRecord | processRawTimestamp,
		EventRecordCallback: callback(), Context: lastContext.Add(1),
	}
	receivers.Store(options.Context, receive)
	defer func() { receivers.Delete(options.Context) }() // also keeps options alive
	handle, _, err := openTrace.Call(uintptr(unsafe.Pointer(options)))
	if uint64(handle) == math.MaxUint64 {
		return os.NewSyscallError(openTrace.Name, err)
	}
	// Closing is also how ProcessTrace is told to return. Its only errors are "pending" and "no such handle".
	release := sync.OnceFunc(func() { _ = call(closeTrace, handle) })
	defer release()
	defer context.AfterFunc(ctx, release)()
	return call(processTrace, uintptr(unsafe.Pointer(&handle)), 1, 0, 0)
}
