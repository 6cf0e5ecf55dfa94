package source

import "leaktrace/event"

// Descriptor is the open or close of a file descriptor of the header's process, or a listing of it.
type Descriptor struct {
	event.Header
	Change     DescriptorChange
	Number     int32
	Type, Name string
	// Child takes the copy that an Inherited event is about. The header is then its parent's.
	Child event.PID
	// Listed is true if the system has shown it open since events were last lost.
	Listed bool
}

// DescriptorChange is what became of a descriptor.
type DescriptorChange uint8

// The changes.
const (
	Created DescriptorChange = iota
	Duplicated
	Inherited
	// Redirected took the place of a standard stream.
	Redirected
	// Older was open before the recording. Found came later, with no system call that showed it.
	Older
	Found
	// Described brings only a new Name or Listed.
	Described
	Closed
	Finalized
	ClosedByExit
	ClosedByExec
	// Vanished is gone from the listing, with no system call that showed it.
	Vanished
)
