package doctor

import (
	"encoding/binary"
	"errors"
	"os"

	"golang.org/x/sys/windows"

	"leaktrace/internal/source/windows/evntrace"
)

const (
	// The child leaks job objects because neither Windows' libraries nor Go's runtime open any, so the count is exact.
	leakedType     = "Job"
	noEventsAdvice = "in a container, record on the host; elsewhere, try `wpr -start Handle` and import its file"
	// collection is the number of the garbage collection that the child claims to have had.
	collection = 4242
)

// RunChild leaks a known number of handles among as many that it closes, and logs a collection as the .NET runtime would.
func RunChild() error {
	for i := range 2 * leaked {
		job, err := windows.CreateJobObject(nil, nil)
		if err == nil && i%2 == 0 {
			err = windows.CloseHandle(job)
		}
		if err != nil {
			return os.NewSyscallError("CreateJobObject", err)
		}
	}
	const gcStart, gcEnd = 1, 2
	return errors.Join(logCollection(gcStart, 4), logCollection(gcEnd, 2))
}

// logCollection writes an event of so many words, the first of them the collection's number, and an instance id.
func logCollection(id uint16, words int) error {
	const informational, keywordGC = 4, 1
	runtime := evntrace.GUID{Data1: 0xe13c0d23, Data2: 0xccbc, Data3: 0x4e12, Data4: [8]byte{0x93, 0x1b, 0xd9, 0xcc, 0x2e, 0xee, 0x27, 0xe4}}
	payload := make([]byte, 4*words+2)
	binary.LittleEndian.PutUint32(payload, collection)
	return evntrace.Write(runtime, evntrace.Descriptor{Id: id, Version: 1, Level: informational, Keyword: keywordGC}, payload)
}
