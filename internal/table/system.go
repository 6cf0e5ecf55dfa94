package table

// Process is the start, end or sighting of a process.
type Process struct {
	InTrace
	At
	Owner
	Op          string `parquet:"op,dict"`
	ParentPID   int32  `parquet:"parent_pid,optional"`
	Name        string `parquet:"name,dict,optional"`
	CommandLine string `parquet:"command_line,dict,optional"`
	ExitStatus  int32  `parquet:"exit_status"`
	// Runtime names the .NET runtime, on the row that records its sighting.
	Runtime string `parquet:"runtime,dict,optional"`
	// Target is false for a process of which only type_counts were kept.
	Target bool `parquet:"target"`
}

// Values of threads.role.
const (
	RolePool      = "pool"
	RoleFinalizer = "finalizer"
	RoleGC        = "gc"
)

// Thread is the start, end or sighting of a thread. A start has the creator and its stack.
type Thread struct {
	InTrace
	At
	Owner
	Op           string  `parquet:"op,dict"`
	TID          int64   `parquet:"tid,delta"`
	CreatorPID   int32   `parquet:"creator_pid,optional"`
	CreatorTID   int64   `parquet:"creator_tid,optional"`
	Stack        StackID `parquet:"stack_id,optional"`
	StartAddress int64   `parquet:"start_address,optional"`
	Name         string  `parquet:"name,dict,optional"`
	Role         string  `parquet:"role,dict,optional"`
}

// Mark is a moment that the user labelled.
type Mark struct {
	InTrace
	At
	Name string `parquet:"name,dict"`
}

// Loss counts records that are missing from the trace.
type Loss struct {
	InTrace
	At
	Cause   string `parquet:"cause,dict"`
	Events  int64  `parquet:"events"`
	Buffers int64  `parquet:"buffers"`
	Detail  string `parquet:"detail,dict,optional"`
	Stream  int32  `parquet:"stream_no,optional" added:"true"`
}

// Unrecorded is the cause of a loss where part of the run, or one of its processes, was not recorded at all.
const Unrecorded = "unrecorded"

// Values of process_sights.method.
const (
	// SeenByEvents: each open and close is reported.
	SeenByEvents = "events"
	// SeenByFinalizers: only what a finalizer closes is reported.
	SeenByFinalizers = "finalizers"
	// SeenByBoth: descriptors are seen by events, and the SafeHandles that hold none by finalizers.
	SeenByBoth = "both"
	// SeenByListing: only what is open is listed, now and then.
	SeenByListing = "listing"
	// SeenInDumps: there are saved heaps, and no events.
	SeenInDumps = "dumps"
	NotSeen     = "off"
)

// Values of process_sights.stacks.
const (
	WholeStacks   = "whole"
	ManagedStacks = "managed"
	NoStacks      = "none"
)

// Capability says how a source could see one kind of resource in one target, from At until Until.
type Capability struct {
	InTrace
	At
	Owner
	Resource string `parquet:"resource,dict"`
	Method   string `parquet:"method,dict"`
	Stacks   string `parquet:"stacks,dict"`
	// Types lists the only types that were recorded, with commas, if the recording was narrowed.
	Types string `parquet:"types,dict,optional"`
	Until int64  `parquet:"until_ns"`
	// Stream numbers the file or connection that the process came from. Only its losses can touch the process.
	Stream int32 `parquet:"stream_no"`
	// Reason says why the source could not see the resource, if it knows.
	Reason string `parquet:"reason,dict,optional"`
}

// Finding repeats the report's findings for SQL, every verdict included. It is derived.
type Finding struct {
	InTrace
	Owner
	ID            string `parquet:"id,dict"`
	Verdict       string `parquet:"verdict,dict"`
	Resource      string `parquet:"resource,dict"`
	Type          string `parquet:"type,dict"`
	ProcessName   string `parquet:"process,dict"`
	Host          string `parquet:"host,dict,optional"`
	Site          string `parquet:"site,dict,optional"`
	File          string `parquet:"file,dict,optional"`
	Line          int32  `parquet:"line,optional"`
	Opened        int64  `parquet:"opened"`
	Outstanding   int64  `parquet:"outstanding"`
	Finalized     int64  `parquet:"finalized"`
	RetainedBytes int64  `parquet:"retained_bytes,optional"`
	Evidence      string `parquet:"evidence,dict"`
	// Stacks lists the stack_id of every path that the finding covers.
	Stacks   []int64  `parquet:"stack_ids,list"`
	RootPath []string `parquet:"root_path,list"`
	// Reason names the rule that decided the verdict.
	Reason string `parquet:"reason,dict,optional" added:"true"`
	Outlook
}

// Outlook is what queries over many traces need to know of a Finding. Older traces lack it.
type Outlook struct {
	// Micros is the end of the process's recording, at which the counts hold.
	Micros         int64   `parquet:"ts,timestamp(microsecond),optional" added:"true"`
	EventType      string  `parquet:"event_type,dict,optional" added:"true"`
	ModuleVersion  string  `parquet:"module_version,dict,optional" added:"true"`
	PerHour        float64 `parquet:"per_hour,optional" added:"true"`
	Limit          int64   `parquet:"resource_limit,optional" added:"true"`
	SecondsToLimit float64 `parquet:"seconds_to_limit,optional" added:"true"`
	LimitMicros    int64   `parquet:"limit_at,timestamp(microsecond),optional" added:"true"`
	// ProcessStarted is 0 for a process that is older than the trace.
	ProcessStarted int64 `parquet:"process_started,timestamp(microsecond),optional" added:"true"`
	ProcessExited  bool  `parquet:"process_exited" added:"true"`
}

func (*Process) Table() string    { return "processes" }
func (*Thread) Table() string     { return "threads" }
func (*Mark) Table() string       { return "marks" }
func (*Loss) Table() string       { return "losses" }
func (*Capability) Table() string { return "process_sights" }
func (*Finding) Table() string    { return "findings" }
