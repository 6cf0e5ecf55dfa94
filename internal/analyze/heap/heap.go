// Package heap explains the heap snapshots of a stored trace: what is there,
// what keeps it alive, what it holds and what grows.
package heap

import (
	"errors"
	"fmt"
	"slices"

	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Heap is the snapshots of one process.
type Heap struct {
	Process
	// Snapshots are in the order taken, and there is at least one.
	Snapshots []Snapshot

	reader *trace.Reader
	types  *typeTable
}

// Process names the process that a result is about.
type Process struct {
	Key  table.ProcessKey `json:"process_key"`
	PID  int32            `json:"pid"`
	Name string           `json:"process"`
}

// Snapshot describes one heap snapshot.
type Snapshot struct {
	Number     int32 `json:"number"`
	Nanos      int64 `json:"t_ns"`
	PauseNanos int64 `json:"pause_ns"`
	Objects    int64 `json:"objects"`
	Bytes      int64 `json:"bytes"`
	// Complete is false if pieces were lost. Such a snapshot is never compared with another.
	Complete bool `json:"complete"`
	// Sampled is true if the counts and bytes are estimates from some of the objects.
	Sampled bool `json:"sampled,omitempty"`

	// Allocated is about how many bytes the process allocated since the snapshot before.
	Allocated int64 `json:"-"`

	references int64
}

// Timed is false for a dump that another tool saved, whose pause is not known, and whose time may not be.
func (s Snapshot) Timed() bool { return s.PauseNanos > 0 }

// Open returns a Heap for each process that has a snapshot, in order of first snapshot.
func Open(r *trace.Reader, owners stacks.Ownership, programs *program.Set) ([]*Heap, error) {
	var heaps []*Heap
	byKey := map[table.ProcessKey]*Heap{}
	err := trace.Scan(r, func(row *table.Snapshot) {
		h := byKey[row.Process]
		if h == nil {
			h = &Heap{Process: Process{Key: row.Process, PID: row.PID}, reader: r, types: newTypeTable(owners, programs.Of(row.Owner))}
			heaps, byKey[row.Process] = append(heaps, h), h
		}
		h.Snapshots = append(h.Snapshots, Snapshot{
			Number: row.Snapshot, Nanos: row.Nanos, PauseNanos: row.PauseNanos, Objects: row.Objects, Bytes: row.Bytes,
			Complete: row.Complete, Sampled: row.Sampled, references: row.References, Allocated: row.Allocated,
		})
	})
	if err != nil || heaps == nil {
		return nil, err
	}
	return heaps, errors.Join(
		trace.Scan(r, func(row *table.Process) {
			if h := byKey[row.Process]; h != nil && row.Name != "" {
				h.Name = row.Name
			}
		}),
		trace.Scan(r, func(row *table.Module) {
			if h := byKey[row.Process]; h != nil && row.ManagedID != 0 {
				h.types.modules[row.ManagedID] = *row
			}
		}),
		trace.Scan(r, func(row *table.ManagedType) {
			if h := byKey[row.Process]; h != nil && row.Name != "" {
				h.types.declared[row.TypeID] = *row
			}
		}),
	)
}

// Latest returns the last complete snapshot, or the last one if none is complete.
func (h *Heap) Latest() Snapshot {
	if whole := h.Whole(); len(whole) > 0 {
		return whole[len(whole)-1]
	}
	return h.Snapshots[len(h.Snapshots)-1]
}

// Whole lists the snapshots that lost no piece.
func (h *Heap) Whole() []Snapshot {
	return slices.DeleteFunc(slices.Clone(h.Snapshots), func(s Snapshot) bool { return !s.Complete })
}

// Graph loads the snapshot with a number, or the Latest for 0.
func (h *Heap) Graph(number int32) (*Graph, error) {
	if number == 0 {
		number = h.Latest().Number
	}
	i := slices.IndexFunc(h.Snapshots, func(s Snapshot) bool { return s.Number == number })
	if i < 0 {
		return nil, fmt.Errorf("there is no snapshot %d: the last of pid %d is number %d", number, h.PID, h.Snapshots[len(h.Snapshots)-1].Number)
	}
	var graph *Graph
	err := h.eachGraph(h.Snapshots[i:i+1], func(g *Graph) { graph = g })
	return graph, err
}

// TracingBytes is about the most that asking for a snapshot allocates in an idle process.
const TracingBytes = 48 << 10

// Allocated is about how many bytes a process allocated between the first of some snapshots and the last.
func Allocated(snapshots []Snapshot) (bytes int64) {
	for _, s := range snapshots[1:] {
		bytes += max(0, s.Allocated-TracingBytes/2)
	}
	return bytes
}
