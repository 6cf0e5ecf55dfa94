package evntrace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Masks selects a system logger's kernel events. The first word holds the EnableFlags.
type Masks [8]uint32

// MaxTypeTags is the number of object types that the kernel can filter by.
const MaxTypeTags = 4

// SetStackEvents replaces the list of kernel events that are logged with a stack.
func (s Session) SetStackEvents(events []ClassicEvent) error {
	list := describe(0, events)
	return call(traceSetInformation, uintptr(s.handle), infoStackEvents, uintptr(list.Ptr), uintptr(list.Size))
}

// SetMasks replaces all eight masks. The documented call is not known to pass on the
// later words in every build, so they are read back and the native call is the second try.
func (s Session) SetMasks(masks Masks) error {
	const groupMaskClass = 1
	err := call(traceSetInformation, uintptr(s.handle), infoGroupMasks, uintptr(unsafe.Pointer(&masks)), unsafe.Sizeof(masks))
	if err == nil && !s.lacks(masks) {
		return nil
	}
	if nativeErr := s.setNative(groupMaskClass, masks[:]); nativeErr != nil {
		return errors.Join(err, nativeErr)
	}
	if s.lacks(masks) {
		return errors.New("the kernel ignored the request")
	}
	return nil
}

// lacks is true only if the session is known to be without some of the later words' bits.
func (s Session) lacks(wanted Masks) bool {
	var got Masks
	var size uint32
	err := call(traceQueryInformation, uintptr(s.handle), infoGroupMasks, uintptr(unsafe.Pointer(&got)), unsafe.Sizeof(got), uintptr(unsafe.Pointer(&size)))
	for i := 1; err == nil && i < len(wanted); i++ {
		if wanted[i]&^got[i] != 0 {
			return true
		}
	}
	return false
}

// FilterTypes keeps only the handle events of object types that begin as these do. It takes up to MaxTypeTags.
func (s Session) FilterTypes(names []string) error {
	const objectTypeFilterClass = 17
	var tags []uint32
	for _, name := range names {
		tags = append(tags, binary.LittleEndian.Uint32(fmt.Appendf(nil, "%-4s", name)))
	}
	return s.setNative(objectTypeFilterClass, tags)
}

func (s Session) setNative(class uint32, words []uint32) error {
	request := struct {
		class   uint32
		session uint64
		words   Masks
	}{class: class, session: s.handle}
	size := uint32(unsafe.Offsetof(request.words)) + 4*uint32(copy(request.words[:], words))
	err := windows.NtSetSystemInformation(windows.SystemPerformanceTraceInformation, unsafe.Pointer(&request), size)
	return os.NewSyscallError("NtSetSystemInformation", err)
}

// ObjectTypes maps the type indexes in handle events, which differ between builds of Windows, to names.
func ObjectTypes() (map[uint16]string, error) {
	const objectTypesClass = 3
	// OBJECT_TYPE_INFORMATION, which its name follows.
	type entry struct {
		name  windows.NTUnicodeString
		_     [74]byte
		index uint8
		_     [13]byte
	}
	// An index is one byte, so this holds every type that there can be.
	words := make([]uint64, 256*1024/8)
	var needed uint32
	status, _, _ := ntQueryObject.Call(0, objectTypesClass, uintptr(unsafe.Pointer(&words[0])), uintptr(8*len(words)), uintptr(unsafe.Pointer(&needed)))
	if uint32(status) != 0 {
		return nil, os.NewSyscallError(ntQueryObject.Name, windows.NTStatus(status))
	}
	names := map[uint16]string{}
	for left, at := uint32(words[0]), 1; left > 0; left-- {
		e := (*entry)(unsafe.Pointer(&words[at]))
		names[uint16(e.index)] = windows.UTF16ToString(unsafe.Slice(e.name.Buffer, e.name.Length/2))
		at += (int(unsafe.Sizeof(*e)) + int(e.name.MaximumLength) + 7) / 8
	}
	return names, nil
}
