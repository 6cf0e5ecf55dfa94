package proc

import (
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"leaktrace/event"
)

// Alive is false for a process that has exited, even if something still refers to it.
func Alive(pid event.PID) bool {
	process, err := windows.OpenProcess(windows.SYNCHRONIZE|windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return errors.Is(err, windows.ERROR_ACCESS_DENIED)
	}
	defer windows.Close(process)
	// OpenProcess ignores an id's two low bits.
	opened, _ := windows.GetProcessId(process)
	state, err := windows.WaitForSingleObject(process, 0)
	return err == nil && opened == uint32(pid) && state == uint32(windows.WAIT_TIMEOUT)
}

// Started is when a process began, by a clock that is good only for comparing processes.
func Started(pid event.PID) time.Duration {
	millis, _ := inspect(pid).CreateTime()
	return time.Duration(millis) * time.Millisecond
}

func environment(pid event.PID) []string {
	entries, _ := inspect(pid).Environ()
	return entries
}

// PrivateBytes is the memory that a process shares with no file.
func PrivateBytes(pid event.PID) int64 {
	memory, err := inspect(pid).MemoryInfo()
	if err != nil {
		return 0
	}
	return int64(memory.VMS) // on Windows this is the commit charge
}

var getProcessInformation = windows.NewLazySystemDLL("kernel32.dll").NewProc("GetProcessInformation")

// limitedRoom is what the job objects of a process leave it.
func limitedRoom(pid event.PID) int64 {
	room := int64(unlimited)
	// A launched command inherits this process's job.
	var job windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	err := windows.QueryInformationJobObject(0, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&job)), uint32(unsafe.Sizeof(job)), nil)
	if flags := job.BasicLimitInformation.LimitFlags; err == nil && Descends(pid, event.PID(windows.GetCurrentProcessId())) {
		if flags&windows.JOB_OBJECT_LIMIT_PROCESS_MEMORY != 0 {
			room = min(room, int64(job.ProcessMemoryLimit)-PrivateBytes(pid))
		}
		if flags&windows.JOB_OBJECT_LIMIT_JOB_MEMORY != 0 {
			room = min(room, int64(job.JobMemoryLimit)-int64(job.PeakJobMemoryUsed))
		}
	}
	return min(room, availableCommit(pid))
}

// availableCommit takes in any job that a process is in.
func availableCommit(pid event.PID) int64 {
	const processAppMemoryInfo = 2
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return unlimited
	}
	defer windows.Close(process)
	var info struct{ available, private, peakPrivate, total uint64 } // APP_MEMORY_INFORMATION
	if getProcessInformation.Find() == nil {
		_, _, _ = getProcessInformation.Call(uintptr(process), processAppMemoryInfo, uintptr(unsafe.Pointer(&info)), unsafe.Sizeof(info))
	}
	if info.private == 0 {
		return unlimited
	}
	return int64(min(info.available, unlimited))
}
