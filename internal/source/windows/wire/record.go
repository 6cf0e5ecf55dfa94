// Package wire describes an ETW record as both an ETL file and a live session deliver it.
package wire

// Record is one undecoded event. Its slices belong to whoever made it.
type Record struct {
	Ticks    Ticks
	Provider Provider
	// ID is the opcode for a classic provider and the event id for a manifest provider.
	ID      uint16
	Version uint8
	// PointerSize is 4 or 8, and can differ between records of one trace.
	PointerSize uint8
	// FrameSize is the width of the frames in Stack, 4 or 8, whatever PointerSize says.
	FrameSize uint8
	// PID and TID are 0 or NoID if the header names none.
	PID, TID uint32
	// Stack holds the frames of an extended stack item; see AddItem.
	Stack   []byte
	Payload []byte
}

// NoID stands in a header for a process or thread that is not known.
const NoID = 0xFFFFFFFF

// The types of extended item that hold a stack, which follows a match id.
const (
	ItemStack32 = 5
	ItemStack64 = 6
	matchIDSize = 8
)

// AddItem takes note of an extended data item. Only stacks are kept.
func (r *Record) AddItem(itemType uint16, data []byte) {
	if len(data) < matchIDSize {
		return
	}
	switch itemType {
	case ItemStack32:
		r.Stack, r.FrameSize = data[matchIDSize:], 4
	case ItemStack64:
		r.Stack, r.FrameSize = data[matchIDSize:], 8
	}
}

// Opcodes of the Header provider.
const (
	OpLogHeader   = 0
	OpNewMask     = 5
	OpRundownDone = 8
	OpOldMask     = 32
)

// Opcodes that Process, Thread and Image share, and those that only one of them has.
const (
	OpStart        = 1
	OpEnd          = 2
	OpRundownStart = 3
	OpRundownEnd   = 4
	OpImageLoad    = 10
	OpDefunct      = 39
)

// Opcodes of the Object provider.
const (
	OpCreateHandle       = 32
	OpCloseHandle        = 33
	OpDuplicateHandle    = 34
	OpTypeRundownStart   = 36
	OpTypeRundownEnd     = 37
	OpHandleRundownStart = 38
	OpHandleRundownEnd   = 39
)

// Opcodes of the StackWalk provider.
const (
	OpStack      = 32
	OpKeyDelete  = 35
	OpKeyRundown = 36
	OpKeyKernel  = 37
	OpKeyUser    = 38
)

// Opcodes of the Config, ImageIdentity, SystemPaths and Lost providers.
const (
	OpMachine     = 10
	OpImageID     = 0
	OpImagePDB    = 36
	OpFileVersion = 64
	OpDirectories = 33
	OpVolume      = 35
	OpEventsLost  = 32
)

// The word of a kernel group mask, and the bit in it, that switch handle events on.
const (
	HandleMaskWord = 4
	HandleMaskBit  = 0x40
)

// Events of the Win32k provider.
const (
	IDCreateUser = 452 + iota
	IDDestroyUser
	IDUserOwner
	IDCreateGDI
	IDDestroyGDI
	IDGDIOwner
	IDRenameGDI
)
