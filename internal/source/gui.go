package source

import "leaktrace/event"

// GUIObject is a change to a GDI or USER object. The header names the thread that acted, which need not be the owner's.
type GUIObject struct {
	event.Header
	Change GUIChange
	// Resource and Type name it, after any renaming.
	Resource, Type string
	// A Value is unique only among one resource's objects in one logon Session. NewValue replaces it in a renaming.
	Session, Value, NewValue uint32
	// Owner is 0 for an object that is public, or nobody's.
	Owner event.PID
}

// GUIChange is what became of a GUIObject.
type GUIChange uint8

// The changes.
const (
	GUICreated GUIChange = iota
	GUIDestroyed
	GUIHandedOver
	// GUIRetyped completes a creation: a pen is born a brush.
	GUIRetyped
	// GUIParked is a deletion that left the object in its process's cache, from which it may be taken again unseen.
	GUIParked
)
