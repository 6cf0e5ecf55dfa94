// Package source holds what every source of events shares. The sources themselves are in its folders.
package source

import (
	"errors"

	"leaktrace/event"
)

// Capability is a source's statement of what it would report from now on, even if nothing happens.
// A kind of resource that it leaves out counts as seen in a process once an event of that kind arrives.
type Capability struct {
	event.Header
	// ManagedStacks is true if the stacks of the .NET runtime's events lack native frames.
	ManagedStacks bool
	// Everywhere names the resources that are seen in every process, and Managed those seen in a .NET process.
	Everywhere, Managed []string
	// Missed gives the reason for each resource that the source meant to see, and cannot.
	Missed map[string]string
	// Finalizers is true if each object that a finalizer reaches is reported.
	Finalizers bool
	// Dumps is true of a source that has saved heaps, and nothing of the time between them.
	Dumps bool
	// Descriptors is set by a source whose handles are file descriptors. It also tells a thread's own end from its process's.
	Descriptors DescriptorMethod
}

// DescriptorMethod is how a source learns of descriptors.
type DescriptorMethod uint8

// The ways.
const (
	SystemCalls DescriptorMethod = iota + 1
	Listings
)

// ErrNoHeap is the failure of a snapshot that came when no target was running .NET.
var ErrNoHeap = errors.New("no target is a running .NET process, so there is no heap to take a snapshot of")
