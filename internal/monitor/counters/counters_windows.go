package counters

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/source"
	"leaktrace/internal/source/windows/evntrace"
)

// mostHandles is the size of a handle table, less the first entry of each of its pages.
const mostHandles = 1<<24 - 1<<16

// fill calls one of the native queries until its answer fits in buffer.
func fill(buffer *[]byte, name string, query func(into unsafe.Pointer, size uint32, needed *uint32) error) error {
	for needed := uint32(64 << 10); ; {
		if len(*buffer) <= int(needed) {
			*buffer = make([]byte, needed+needed/2)
		}
		err := query(unsafe.Pointer(&(*buffer)[0]), uint32(len(*buffer)), &needed)
		if !errors.Is(err, windows.STATUS_INFO_LENGTH_MISMATCH) {
			return os.NewSyscallError(name, err)
		}
		needed = max(needed, uint32(len(*buffer)))
	}
}

func querySystem(buffer *[]byte, class int32) error {
	return fill(buffer, "NtQuerySystemInformation", func(into unsafe.Pointer, size uint32, needed *uint32) error {
		return windows.NtQuerySystemInformation(class, into, size, needed)
	})
}

// list needs no rights: one query describes every process.
func (r *Reader) list() (all []Process, err error) {
	if err := querySystem(&r.buffer, windows.SystemProcessInformation); err != nil {
		return nil, err
	}
	for at := uint32(0); ; {
		info := (*windows.SYSTEM_PROCESS_INFORMATION)(unsafe.Pointer(&r.buffer[at]))
		// Process 0 stands for the idle processors, and one with no threads has exited.
		if info.UniqueProcessID != 0 && info.NumberOfThreads > 0 {
			p := unread(int32(info.UniqueProcessID), info.CreateTime, windows.UTF16ToString(unsafe.Slice(info.ImageName.Buffer, info.ImageName.Length/2)))
			p.Counts[Handles], p.Counts[Threads], p.Counts[Memory] = int64(info.HandleCount), int64(info.NumberOfThreads), int64(info.PagefileUsage)
			for c, n := range GUI(p.PID) {
				p.Counts[c] = n
			}
			all = append(all, p)
		}
		if at += info.NextEntryOffset; info.NextEntryOffset == 0 {
			return all, nil
		}
	}
}

func programName(p *Process) string {
	if source.Stem(p.image) != "dotnet" {
		return p.image
	}
	return cmp.Or(proc.Name(event.PID(p.PID)), p.image)
}

// DescriptorLimit is 0, since Windows has no descriptors.
func DescriptorLimit(int32) int64 { return 0 }

func limit(_ int32, c Counter) int64 {
	if c == Handles {
		return mostHandles
	}
	return Quota(c)
}

// Types counts a process's handles by type. It reads the whole system's list, which needs no right to the process.
func Types(pid int32) (map[string]int64, error) {
	// SYSTEM_HANDLE_TABLE_ENTRY_INFO_EX. The list begins with its length and a spare word.
	type entry struct {
		_, pid, _ uintptr
		_         [6]byte
		typeIndex uint16
		_         [8]byte
	}
	var buffer []byte
	names, err := evntrace.ObjectTypes()
	if err = cmp.Or(err, querySystem(&buffer, windows.SystemExtendedHandleInformation)); err != nil {
		return nil, err
	}
	counts := map[string]int64{}
	for _, e := range unsafe.Slice((*entry)(unsafe.Pointer(&buffer[2*unsafe.Sizeof(uintptr(0))])), *(*uintptr)(unsafe.Pointer(&buffer[0]))) {
		if e.pid == uintptr(pid) {
			name := names[e.typeIndex]
			if name == "" {
				name = fmt.Sprint("type ", e.typeIndex)
			}
			counts[name]++
		}
	}
	return counts, nil
}
