package event

import (
	"encoding/binary"
	"unicode/utf16"
)

// Phase places an event in the life of its subject.
type Phase uint8

// The phases.
const (
	// Start is a creation, open or load.
	Start Phase = iota + 1
	// End is an exit, close or unload.
	End
	// Seen is a rundown entry: the subject exists and began at some earlier time.
	Seen
)

// UTF16 is little-endian text without a terminator, left undecoded until someone needs it.
type UTF16 []byte

func (u UTF16) String() string {
	units := make([]uint16, len(u)/2)
	for i := range units {
		units[i] = binary.LittleEndian.Uint16(u[2*i:])
	}
	return string(utf16.Decode(units))
}

// Handle is the open, close or sighting of a kernel handle.
type Handle struct {
	Header
	Phase Phase
	// Owner is the header's process, a duplicate's target or a rundown entry's holder.
	Owner PID
	// Value is as logged, with its tag bits and kernel bit.
	Value  uint32
	Object Address
	// Type is the object type's name, or "Type" and its index if the trace names none.
	Type string
	// Name is empty on an open: the kernel names objects only on close and in a rundown.
	Name UTF16
	// Duplicate marks an open that copies SourceValue of process Source.
	Duplicate   bool
	Source      PID
	SourceValue uint32
}

// HandlesListed follows the last Seen handle of a rundown that ran to its end.
type HandlesListed struct{ Header }

// Process is the start, end or sighting of a process. On Start the header names the creator.
type Process struct {
	Header
	Phase      Phase
	ID, Parent PID
	// Object is the address that handles to this process carry.
	Object            Address
	Name, CommandLine string
	ExitStatus        int32
	// Defunct marks the sighting of a process that has exited but is still referenced.
	Defunct bool
}

// Thread is the start, end or sighting of a thread. On Start the header names the creator and its stack.
type Thread struct {
	Header
	Phase        Phase
	Owner        PID
	ID           TID
	StartAddress Address
	Name         string
}

// Module is the load, unload or sighting of an executable image.
type Module struct {
	Header
	Phase Phase
	// Owner is 0 for a driver, which every process sees.
	Owner     PID
	Base      Address
	Size      uint64
	Path      string
	TimeStamp uint32
	// PDBPath, PDBGUID and PDBAge identify the matching symbols, if known.
	// The GUID is in lower case with hyphens and no braces.
	PDBPath, PDBGUID string
	PDBAge           uint32
	// BuildID identifies an ELF file, in hexadecimal.
	BuildID string
	// Version is the one that the file gives itself, if any.
	Version string
}

// GC is the start or end of a garbage collection.
type GC struct {
	Header
	Phase              Phase
	Number, Generation uint32
	// Reason is the runtime's own code. It and Background are set on Start only.
	Reason     uint32
	Background bool
}

// Loss reports records that never reached the stream. The counts add to those of earlier
// Loss events. Time is 0 if the moment is unknown, as for a total in a file's header.
type Loss struct {
	Header
	Cause           LossCause
	Events, Buffers int64
	// Detail is a sentence for the user, such as where a file is damaged.
	Detail string
}

// LossCause says why records are missing.
type LossCause string

// The causes. Damaged and Truncated make a trace incomplete.
const (
	// Dropped records found every buffer full.
	Dropped LossCause = "dropped"
	// Late records came after newer ones had been passed on.
	Late LossCause = "late"
	// Overwritten records precede the moment from which a circular log is whole.
	Overwritten LossCause = "overwritten"
	// Damaged records could not be decoded.
	Damaged LossCause = "damaged"
	// Truncated marks a stream that stops before its end.
	Truncated LossCause = "truncated"
)
