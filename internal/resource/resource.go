// Package resource describes each kind of thing that can leak. Analysis and output take their words and rules from here.
package resource

import (
	"slices"
	"strings"
)

// Kind is one value of the resource column.
type Kind struct {
	Name string
	// Plural names the kind as a whole. One and Many name those of one type, which stands in for TYPE.
	Plural, One, Many string
	// Kept says of one that it was not released.
	Kept string
	// VagueTypes is true if a type's name means nothing without the kind's, as with "strong".
	VagueTypes bool

	// Managed is true if only a .NET process has them.
	Managed bool
	// OneSystem is true if only Windows has them, or only Linux.
	OneSystem bool
	// Finalizable is true if managed code leaves them to objects whose finalizers release them.
	Finalizable bool
	// KeepsObjects is true if each can keep any amount of the managed heap alive.
	KeepsObjects bool
	// Pooled is true if programs start many at once and leave them waiting for work.
	Pooled bool
	// Logged is true if handle_events has each open, and TypedAtRelease if a release tells the type.
	Logged, TypedAtRelease bool
	// Depth orders what one line leaks together: a kind explains those that lie deeper.
	Depth int
	// Quota is how many a process may have by default, if Windows sets a limit of its own for the kind.
	Quota int64
	// Chart is the title of the chart of a process's total, if that is worth one. SystemChart is that of the system's own count.
	Chart, SystemChart string

	// Fix is the advice for a leak, in which WHERE stands for the place to change. FixUnplaced is for one with no site.
	Fix, FixUnplaced string
}

// The kinds.
var (
	Handle = &Kind{
		Name: "handle", Depth: 1, Plural: "handles", One: "TYPE handle", Many: "TYPE handles", Kept: "never closed",
		Finalizable: true, Logged: true, TypedAtRelease: true,
		Chart: "Open handles, not counting those older than the trace", SystemChart: "Handles, as the system counts them",
		Fix:         "Close the handle opened WHERE once it is no longer needed.",
		FixUnplaced: "Record with stacks, as `leaktrace record` does, to learn the call site.",
	}
	GDI = &Kind{
		Name: "gdi", Depth: 3, Plural: "GDI objects", One: "GDI TYPE", Many: "GDI TYPE objects", Kept: "never deleted",
		OneSystem: true, Finalizable: true, Logged: true, TypedAtRelease: true, Quota: 10_000,
		Chart: "GDI objects, not counting those older than the trace", SystemChart: "GDI objects, as Windows counts them",
		Fix:         "Free the object made WHERE: ReleaseDC after GetDC, DeleteDC after CreateDC, and otherwise DeleteObject, once it is selected out of its DC.",
		FixUnplaced: "Record while the count rises, on Windows 10 version 1903 or later, to learn the call site.",
	}
	User = &Kind{
		Name: "user", Depth: 2, Plural: "USER objects", One: "USER TYPE", Many: "USER TYPE objects", Kept: "never destroyed",
		OneSystem: true, Finalizable: true, Logged: true, TypedAtRelease: true, Quota: 10_000,
		Chart: "USER objects, not counting those older than the trace", SystemChart: "USER objects, as Windows counts them",
		Fix:         "Destroy the object made WHERE once it is no longer needed, as with DestroyIcon, DestroyWindow, DestroyMenu or KillTimer.",
		FixUnplaced: GDI.FixUnplaced,
	}
	GCHandle = &Kind{
		Name: "gchandle", Depth: 6, Plural: "GC handles", One: "TYPE GC handle", Many: "TYPE GC handles", Kept: "never freed", VagueTypes: true,
		Managed: true, KeepsObjects: true, Logged: true, Chart: "GC handles",
		Fix:         "Keep the GCHandle and call Free on it on every path, in a finally block or in Dispose.",
		FixUnplaced: "Call Free on these GCHandles. To learn where they are made, launch the program with `leaktrace record --allocations exact -- COMMAND`.",
	}
	Thread = &Kind{
		Name: "thread", Depth: 5, Plural: "threads", One: "thread", Many: "threads", Kept: "never ended", Pooled: true, KeepsObjects: true,
		Chart: "Threads", SystemChart: "Threads, as the system counts them",
		Fix:         "Let the threads started WHERE end, or reuse them.",
		FixUnplaced: "The pool adds threads when its work blocks: look for callbacks that sleep or wait.",
	}
	ThreadStack = &Kind{
		Name: "thread_stack", Depth: 5, Plural: "the stacks of ended threads", One: "stack of an ended thread", Many: "stacks of ended threads", Kept: "never joined or detached",
		OneSystem: true, Logged: true,
		Fix:         "Join or detach each thread started WHERE: one that has ended keeps its stack until then.",
		FixUnplaced: "Join or detach each thread: one that has ended keeps its stack until then.",
	}
	Timer = &Kind{
		Name: "timer", Depth: 4, Plural: "timers", One: "timer", Many: "timers", Kept: "keep firing", Managed: true, Pooled: true, KeepsObjects: true,
		Fix:         "Dispose the timer made WHERE when its owner is done: a running timer is not collected.",
		FixUnplaced: "Dispose each timer when its owner is done: a running timer is not collected.",
	}
	Object = &Kind{
		Name: "object", Depth: 7, Plural: "managed objects", One: "TYPE object", Many: "TYPE objects", Kept: "never collected", Managed: true,
		Fix:         "Clear the reference once each is no longer needed: `leaktrace heap roots` shows every path.",
		FixUnplaced: "Compare heap snapshots to learn which objects pile up.",
	}
	Assembly = &Kind{
		Name: "assembly", Depth: 0, Plural: "assemblies", One: "assembly", Many: "assemblies", Kept: "never unloaded", Managed: true,
		Fix:         "Build what is generated WHERE once, and reuse it.",
		FixUnplaced: "Look for code that generates or loads an assembly on each use, such as a serializer, and keep its result.",
	}
	Memory = &Kind{
		Name: "memory", Depth: 8, Plural: "native memory", One: "TYPE", Many: "TYPE", Kept: "never freed", Managed: true,
		Fix: "Look for native memory that is not freed on every path, as after Marshal.AllocHGlobal, and for undisposed objects that wrap a native library. " +
			"A native heap profiler, such as heaptrack or WPR's heap profile, names the call.",
	}
)

// All lists the kinds in the order of a report.
var All = []*Kind{Handle, GDI, User, GCHandle, Thread, ThreadStack, Timer, Object, Assembly, Memory}

// Named finds a kind. One that a later release recorded gets plain words.
func Named(name string) *Kind {
	if i := slices.IndexFunc(All, func(k *Kind) bool { return k.Name == name }); i >= 0 {
		return All[i]
	}
	return &Kind{
		Name: name, Plural: name + "s", One: "TYPE " + name, Many: "TYPE " + name + "s", Kept: "never released",
		Fix: "Release what is made WHERE once it is no longer needed.", FixUnplaced: Handle.FixUnplaced,
	}
}

// Noun names n things of a type. A type such as SafeFileHandle says what it is by itself.
func (k *Kind) Noun(typeName string, n int64) string {
	one, many := k.One, k.Many
	if strings.HasSuffix(typeName, "Handle") || typeName == "TimerHolder" {
		one, many = "TYPE", "TYPEs"
	}
	if n == 1 {
		many = one
	}
	return strings.Replace(many, "TYPE", typeName, 1)
}

// Linux limits the descriptors of InotifyType for each user. InotifyQuota is their resource in quota_counts.
const InotifyType, InotifyQuota = "Inotify", "inotify"
