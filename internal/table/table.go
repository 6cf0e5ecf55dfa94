// Package table is the schema of a stored trace: one struct per Parquet table.
//
// Spark refuses nanosecond timestamps and turns unsigned integers into decimals,
// so every integer is signed and addresses are bit patterns. The zero value of an
// optional column is stored as null. Columns may be added, never changed or removed.
package table

// Row is a pointer to one of this package's row structs.
type Row = interface{ Table() string }

// ProcessKey identifies one process instance in a trace, since pids are reused.
type ProcessKey int64

// StackID identifies one distinct stack of one process instance. 0 means no stack.
type StackID int64

// HandleID identifies one lifetime of a handle, from its open to its close.
type HandleID int64

// InTrace is in every row. The writer fills it in.
type InTrace struct {
	TraceID string `parquet:"trace_id,dict"`
}

// SetTrace is for the writer.
func (t *InTrace) SetTrace(id string) { t.TraceID = id }

// At places a row in time. The writer derives Micros from Nanos.
type At struct {
	Micros int64 `parquet:"ts,timestamp(microsecond),delta"`
	Nanos  int64 `parquet:"t_ns,delta"`
}

// SetStart is for the writer: it takes the trace's start in Unix nanoseconds.
func (a *At) SetStart(unixNanos int64) { a.Micros = (unixNanos + a.Nanos) / 1000 }

// Owner names the process that a row is about.
type Owner struct {
	Process ProcessKey `parquet:"process_key,dict"`
	PID     int32      `parquet:"pid,dict"`
}

// Values of the op column in processes, threads, modules and methods.
const (
	OpStart = "start"
	OpEnd   = "end"
	OpSeen  = "seen"
)
