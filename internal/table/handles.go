package table

// Values of handle_events.op.
const (
	OpCreate    = "create"
	OpDuplicate = "duplicate"
	OpInherit   = "inherit"
	OpRundown   = "rundown"
	OpClose     = "close"
)

// Values of handle_events.closed_by.
const (
	ByCode         = "code"
	ByFinalizer    = "finalizer"
	ByOtherProcess = "other_process"
	ByExit         = "exit"
	// ByLost marks a close that was never logged but must have happened: the
	// value was issued again, or a complete rundown did not list the handle.
	ByLost = "lost"
)

// Values of the attribution column, which says what a row's stack_id means.
const (
	// FromEvent is the stack of the open itself, if one was recorded.
	FromEvent = "event"
	// FromTarget is the stack that allocated a GC handle's target.
	FromTarget = "inferred"
	// FromBefore marks handles older than the trace, which have no stack.
	FromBefore = "older"
	// FromParent marks inherited handles. The stack is the parent's.
	FromParent = "inherited"
	// FromListing marks descriptors that only a listing showed, which have no stack.
	FromListing = "listed"
	// FromCache marks GDI objects that were deleted into their process's cache, from which other code may have taken them.
	FromCache = "cached"
	// LeftInChild marks objects that their opener has closed, and that live on in a child that inherited them.
	LeftInChild = "left_in_child"
	// FromRuntime marks GC handles that belong to a Thread, a WeakReference or the tracing itself, and redirected standard streams.
	FromRuntime = "runtime"
)

// HandleEvent is the open or close of a kernel handle or GC handle. Owner holds the handle.
type HandleEvent struct {
	InTrace
	At
	Owner
	Op       string   `parquet:"op,dict"`
	Resource string   `parquet:"resource,dict"`
	Type     string   `parquet:"type,dict"`
	HandleID HandleID `parquet:"handle_id,delta"`
	Handle   int64    `parquet:"handle,plain"`
	Object   int64    `parquet:"object,plain"`
	ActorPID int32    `parquet:"actor_pid,dict"`
	TID      int64    `parquet:"tid,dict"`
	Stack    StackID  `parquet:"stack_id,dict,optional"`
	ClosedBy string   `parquet:"closed_by,dict,optional"`
}

// ObjectName names the object behind a handle. Names arrive with the close or the rundown.
type ObjectName struct {
	InTrace
	HandleID HandleID `parquet:"handle_id,delta"`
	Name     string   `parquet:"name,dict"`
}

// Group is what handles are counted by. The stack may belong to another process than the owner.
type Group struct {
	Owner
	Resource    string  `parquet:"resource,dict"`
	Type        string  `parquet:"type,dict"`
	Stack       StackID `parquet:"stack_id,delta,optional"`
	Attribution string  `parquet:"attribution,dict"`
	// TargetType is the type of a GC handle's target, where allocations were recorded.
	TargetType string `parquet:"target_type,dict,optional"`
}

// StackCount sums one group over one interval of its process. At is the interval's last event.
// A group has no row for an interval in which it did nothing.
type StackCount struct {
	InTrace
	At
	Group
	Interval        int32 `parquet:"interval_no,delta"`
	Opened          int64 `parquet:"opened,delta"`
	ClosedCode      int64 `parquet:"closed_code,delta"`
	ClosedFinalizer int64 `parquet:"closed_finalizer,delta"`
	ClosedOther     int64 `parquet:"closed_other_process,delta"`
	ClosedExit      int64 `parquet:"closed_exit,delta"`
	ClosedLost      int64 `parquet:"closed_lost,delta"`
	// Floor and Peak bound the number open during the interval, and Open is the number
	// at its end. A handle closed by process exit still counts as open.
	Floor int64 `parquet:"floor,delta"`
	Peak  int64 `parquet:"peak,delta"`
	Open  int64 `parquet:"open,delta"`
	// LongestMillis is the longest life, rounded up, of those that code or a finalizer closed in the interval.
	LongestMillis int64 `parquet:"longest_ms,delta"`
}

// Unclosed is a handle or thread that the program never closed. At is its open or first sighting.
type Unclosed struct {
	InTrace
	At
	Group
	HandleID HandleID `parquet:"handle_id,delta,optional"`
	// Handle is the handle's value, or a thread's id.
	Handle int64  `parquet:"handle,delta"`
	TID    int64  `parquet:"tid,dict"`
	Name   string `parquet:"name,dict,optional"`
	// Confirmed is true if a rundown or the exit listed it, so no lost event can explain it.
	Confirmed bool `parquet:"confirmed"`
	// Keeps is the process that a Process handle refers to, or the child in which an object was left.
	Keeps ProcessKey `parquet:"keeps_process_key,delta,optional"`
}

// TypeCount sums one handle type over one interval in a process that was not a target.
type TypeCount struct {
	InTrace
	At
	Owner
	Type   string `parquet:"type,dict"`
	Opened int64  `parquet:"opened,delta"`
	Closed int64  `parquet:"closed,delta"`
}

// HandleCount is the operating system's own count of a target's handles or descriptors.
type HandleCount struct {
	InTrace
	At
	Owner
	Handles int64 `parquet:"handles,delta"`
	// Limit is the most descriptors that the process may have.
	Limit int64 `parquet:"handle_limit,delta,optional" added:"true"`
	// PrivateBytes is the memory that the process shares with no other, whether it is resident or swapped out.
	PrivateBytes int64 `parquet:"private_bytes,delta,optional" added:"true"`
}

// QuotaCount is the system's own count of a target's GDI objects, USER objects, threads or inotify instances, and the most that it may have.
type QuotaCount struct {
	InTrace
	At
	Owner
	Resource string `parquet:"resource,dict"`
	Count    int64  `parquet:"count,delta"`
	Quota    int64  `parquet:"quota,delta"`
}

func (*QuotaCount) Table() string  { return "quota_counts" }
func (*HandleEvent) Table() string { return "handle_events" }
func (*ObjectName) Table() string  { return "object_names" }
func (*StackCount) Table() string  { return "stack_counts" }
func (*Unclosed) Table() string    { return "unclosed" }
func (*TypeCount) Table() string   { return "type_counts" }
func (*HandleCount) Table() string { return "handle_counts" }
