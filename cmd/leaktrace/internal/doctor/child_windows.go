package doctor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
	"unsafe"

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
// It begins once its input has sent a byte or ended, and exits once that has ended.
func RunChild() error {
	_, _ = os.Stdin.Read(make([]byte, 1))
	gdi, user := windows.NewLazySystemDLL("gdi32.dll"), windows.NewLazySystemDLL("user32.dll")
	createPen, createKeys := gdi.NewProc("CreatePen"), user.NewProc("CreateAcceleratorTableW")
	// Server Core may lack them, and the parent then finds none.
	hasGUI := createPen.Find() == nil && createKeys.Find() == nil
	for i := range 2 * leaked {
		job, err := windows.CreateJobObject(nil, nil)
		if err == nil && i%2 == 0 {
			err = windows.CloseHandle(job)
		}
		if err != nil {
			return os.NewSyscallError("CreateJobObject", err)
		}
		if hasGUI && i%2 == 0 {
			_, _, _ = createPen.Call(0, 1, uintptr(i))
			_, _, _ = createKeys.Call(uintptr(unsafe.Pointer(new([3]uint16))), 1)
		}
	}
	const gcStart, gcEnd = 1, 2
	err := errors.Join(logCollection(gcStart, 4), logCollection(gcEnd, 2))
	time.Sleep(time.Second / 2) // for a sample of the system's own counts
	fmt.Println("done")
	_, _ = io.Copy(io.Discard, os.Stdin)
	return err
}

// logCollection writes an event of so many words, the first of them the collection's number, and an instance id.
func logCollection(id uint16, words int) error {
	const informational, keywordGC = 4, 1
	runtime := evntrace.GUID{Data1: 0xe13c0d23, Data2: 0xccbc, Data3: 0x4e12, Data4: [8]byte{0x93, 0x1b, 0xd9, 0xcc, 0x2e, 0xee, 0x27, 0xe4}}
	payload := make([]byte, 4*words+2)
	binary.LittleEndian.PutUint32(payload, collection)
	return evntrace.Write(runtime, evntrace.Descriptor{Id: id, Version: 1, Level: informational, Keyword: keywordGC}, payload)
}
