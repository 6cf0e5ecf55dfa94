package clr

import "leaktrace/event"

// The events of a heap dump. Index counts from 0 per kind of event per dump, so a gap proves loss.

// Node is one object. It owns the next Edges entries of the dump's concatenated Edges events.
type Node struct {
	Address     event.Address
	Size, Edges uint64
	Type        TypeID
	// Unlisted is how many more objects it stands for in a sampled dump.
	Unlisted uint32
}

// SavedDump ends a dump that was read from a file of its own, and so belongs to no collection.
type SavedDump struct {
	event.Header
	// Cut is true if the tool that saved it stopped at its limit.
	Sampled, Cut bool
}

// Nodes lists objects.
type Nodes struct {
	event.Header
	Index uint32
	Nodes []Node
}

// Edges lists the targets of references.
type Edges struct {
	event.Header
	Index   uint32
	Targets []event.Address
}

// RootKind says what holds a Root.
type RootKind uint8

// The kinds. Higher values are the runtime's own.
const (
	StackRoot RootKind = iota
	FinalizerRoot
	HandleRoot
	// COMRoot is a wrapper through which COM clients hold an object. The value is ours, not the runtime's.
	COMRoot RootKind = 255
)

// Root is a reference from outside the heap. For a HandleRoot, ID is the GC handle.
type Root struct {
	Object, ID    event.Address
	Kind          RootKind
	Pinning, Weak bool
}

// Roots lists roots.
type Roots struct {
	event.Header
	Index uint32
	// Unindexed marks a list of COM roots, which stands outside the count that Index keeps.
	Unindexed bool
	Roots     []Root
}

// Dependent keeps Value alive for as long as Key is.
type Dependent struct{ Key, Value, ID event.Address }

// Dependents lists the entries of conditional weak tables.
type Dependents struct {
	event.Header
	Index      uint32
	Dependents []Dependent
}

// Static is a static field. The runtime gives its name without the declaring type.
type Static struct {
	Object      event.Address
	Field       string
	ThreadLocal bool
}

// Statics lists static fields.
type Statics struct {
	event.Header
	Statics []Static
}
