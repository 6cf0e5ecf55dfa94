package table

import "time"

// GC is one garbage collection. At is its start.
type GC struct {
	InTrace
	At
	Owner
	Number        int32  `parquet:"gc_number,delta"`
	Generation    int32  `parquet:"generation"`
	Reason        string `parquet:"reason,dict"`
	Background    bool   `parquet:"background"`
	DurationNanos int64  `parquet:"duration_ns"`
	// Snapshot marks a collection that was forced to take a heap snapshot.
	Snapshot  bool  `parquet:"snapshot"`
	HeapBytes int64 `parquet:"heap_bytes,optional"`
	GCHandles int64 `parquet:"gc_handles,optional"`
}

// ManagedType names a type_id of one process. Names can arrive after their first use.
type ManagedType struct {
	InTrace
	Owner
	TypeID      int64  `parquet:"type_id"`
	Name        string `parquet:"name,dict"`
	ManagedID   int64  `parquet:"managed_id,dict,optional"`
	Delegate    bool   `parquet:"is_delegate"`
	Finalizable bool   `parquet:"is_finalizable"`
	Array       bool   `parquet:"is_array"`
}

// Allocation sums one type and stack over one interval. At is the interval's last event.
type Allocation struct {
	InTrace
	At
	Owner
	Type  string  `parquet:"type,dict"`
	Stack StackID `parquet:"stack_id,delta,optional"`
	// If Sampled, Count is the number of samples and Bytes an estimate.
	Count   int64 `parquet:"count,delta"`
	Bytes   int64 `parquet:"bytes,delta"`
	Sampled bool  `parquet:"sampled"`
}

// Finalization counts the objects of one type and allocation stack finalized after one collection.
type Finalization struct {
	InTrace
	At
	Owner
	Type  string  `parquet:"type,dict"`
	Stack StackID `parquet:"stack_id,delta,optional"`
	GC    int32   `parquet:"gc_number,delta"`
	Count int64   `parquet:"count,delta"`
}

// FinalizerStall is one finalizer that was still running when later collections began. At is when it was called.
type FinalizerStall struct {
	InTrace
	At
	Owner
	Type string `parquet:"type,dict"`
	// FirstGC and LastGC are the numbers of the collections that began meanwhile.
	FirstGC int32 `parquet:"first_gc_number"`
	LastGC  int32 `parquet:"last_gc_number"`
}

// ThreadSample is where one managed thread was when the finalizer seemed blocked.
type ThreadSample struct {
	InTrace
	At
	Owner
	TID   int64   `parquet:"tid"`
	Stack StackID `parquet:"stack_id,optional"`
}

// Timer is one timer that fired more than once, or had yet to have its turn at the end.
// At and Stack are its first arming; a timer older than the trace has no stack, and At is its first firing.
type Timer struct {
	InTrace
	At
	Owner
	TimerID int64   `parquet:"timer_id"`
	Stack   StackID `parquet:"stack_id,optional"`
	// Older is true if the trace does not hold its arming.
	Older        bool  `parquet:"older"`
	PeriodMillis int32 `parquet:"period_ms"`
	Firings      int64 `parquet:"firings"`
	FirstFired   int64 `parquet:"first_fired_ns"`
	LastFired    int64 `parquet:"last_fired_ns"`
	// LateNanos is the longest that a periodic timer's firing was overdue.
	LateNanos int64 `parquet:"late_ns,optional" added:"true"`
}

// StarvedWait is the LateNanos from which the thread pool counts as starved, and a timer's silence proves nothing.
const StarvedWait = int64(500 * time.Millisecond)

// TimerRun counts the callbacks that one thread ran for the timers armed at one stack.
type TimerRun struct {
	InTrace
	Owner
	TID   int64   `parquet:"tid"`
	Stack StackID `parquet:"stack_id,optional"`
	Runs  int64   `parquet:"runs"`
}

func (*GC) Table() string             { return "gcs" }
func (*ManagedType) Table() string    { return "managed_types" }
func (*Allocation) Table() string     { return "allocations" }
func (*Finalization) Table() string   { return "finalizations" }
func (*FinalizerStall) Table() string { return "finalizer_stalls" }
func (*ThreadSample) Table() string   { return "thread_samples" }
func (*Timer) Table() string          { return "timers" }
func (*TimerRun) Table() string       { return "timer_runs" }
