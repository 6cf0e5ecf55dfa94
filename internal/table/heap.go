package table

// InSnapshot names the heap snapshot that a row belongs to. Snapshots count from 1
// in each process, and each table holds a process's snapshots in that order.
type InSnapshot struct {
	Process  ProcessKey `parquet:"process_key,delta"`
	Snapshot int32      `parquet:"snapshot,delta"`
}

// Snapshot is one heap snapshot. At is the start of its collection.
type Snapshot struct {
	InTrace
	At
	Owner
	Snapshot   int32 `parquet:"snapshot"`
	GC         int32 `parquet:"gc_number"`
	PauseNanos int64 `parquet:"pause_ns"`
	Objects    int64 `parquet:"objects"`
	References int64 `parquet:"reference_count"`
	Bytes      int64 `parquet:"bytes"`
	// Allocated estimates the bytes allocated since the previous snapshot, if the trace can tell.
	Allocated int64 `parquet:"allocated_bytes,optional"`
	// Complete is false if pieces of the snapshot were lost.
	Complete bool `parquet:"complete"`
	// Sampled is true if only some objects are stored. Objects and Bytes are then estimates.
	Sampled bool `parquet:"sampled,optional" added:"true"`
}

// Values of heap_objects.generation, beyond 0 to 2.
const (
	// NoGeneration holds frozen objects, or all of them if the trace lacks the generations' bounds.
	NoGeneration = -1
	LargeObjects = 3
	PinnedHeap   = 4
)

// HeapObject is one live object. Its type is named in managed_types.
type HeapObject struct {
	InTrace
	InSnapshot
	Address    int64 `parquet:"address,delta"`
	TypeID     int64 `parquet:"type_id,dict"`
	Size       int64 `parquet:"size,delta"`
	Generation int32 `parquet:"generation,delta"`
	// Stack is where it was allocated, if that was recorded.
	Stack StackID `parquet:"stack_id,dict,optional"`
	// FirstSnapshot is the earliest snapshot that held this same object, if objects could be followed.
	FirstSnapshot int32 `parquet:"first_snapshot,delta,optional"`
	// Unlisted is how many more objects like it the row stands for in a sampled snapshot.
	Unlisted int32 `parquet:"unlisted,optional" added:"true"`
}

// HeapReference is one reference between two objects. A conditional weak table's key refers to its value.
type HeapReference struct {
	InTrace
	InSnapshot
	From int64 `parquet:"from_address,delta"`
	To   int64 `parquet:"to_address,delta"`
}

// Values of heap_roots.kind. Weak and dependent handles keep nothing alive by themselves.
const (
	RootStatic       = "static"
	RootThreadStatic = "thread_static"
	RootStack        = "stack"
	RootFinalizer    = "finalizer"
	RootStrong       = "strong"
	RootPinned       = "pinned"
	RootWeak         = "weak"
	RootDependent    = "dependent"
	RootCOM          = "com"
	RootOther        = "other"
)

// HeapRoot is a reference from outside the heap.
type HeapRoot struct {
	InTrace
	InSnapshot
	Address int64  `parquet:"address"`
	Kind    string `parquet:"kind,dict"`
	// Name is a static field's name.
	Name string `parquet:"name,dict,optional"`
	// Handle is the GC handle's value, and HandleID its lifetime if the trace saw it made.
	Handle   int64    `parquet:"handle,optional"`
	HandleID HandleID `parquet:"handle_id,optional"`
	// Key is the object that keeps a dependent handle's target alive.
	Key int64 `parquet:"key_address,optional"`
}

func (*Snapshot) Table() string      { return "snapshots" }
func (*HeapObject) Table() string    { return "heap_objects" }
func (*HeapReference) Table() string { return "heap_references" }
func (*HeapRoot) Table() string      { return "heap_roots" }
