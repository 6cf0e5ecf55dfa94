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

// UnnamedSocket is the name of a socket that was gone before its peer was looked up.
const UnnamedSocket = "socket (not looked up)"

// ThreadStack is the stack of a thread that has ended, and that has been neither joined nor detached. The header has the stack of calls that started the thread.
type ThreadStack struct {
	event.Header
	Address event.Address
	// Released is true once it has been unmapped, or given to another thread.
	Released bool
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
