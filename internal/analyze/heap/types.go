package heap

import (
	"cmp"
	"errors"
	"slices"

	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Types sets a process's snapshots side by side. Every slice of figures has one entry per snapshot.
type Types struct {
	Process
	Snapshots []Snapshot `json:"snapshots"`
	// Changes run from snapshot From to snapshot To: the first and the last that are complete.
	// Retained bytes are those in To. From equals To if there is nothing to compare.
	From int32 `json:"from"`
	To   int32 `json:"to"`
	// Types has the program's own first, then largest growth, then most bytes.
	Types []Tally `json:"types"`
	// Generations are named gen0, gen1, gen2, large, pinned and other. Empty ones are left out.
	Generations []Tally `json:"generations"`
	// GCHandles are named strong, pinned, weak and dependent. A handle without a live target is not seen.
	GCHandles []Tally `json:"gc_handles"`
}

// Tally follows a type, a generation or a kind of GC handle through the snapshots.
type Tally struct {
	Name        string  `json:"name"`
	Own         bool    `json:"own,omitempty"`
	Counts      []int64 `json:"counts"`
	Bytes       []int64 `json:"bytes,omitempty"`
	CountChange int64   `json:"count_change"`
	BytesChange int64   `json:"bytes_change"`
	// RetainedBytes is given for types: what their objects dominate, themselves included.
	RetainedBytes int64 `json:"retained_bytes,omitempty"`
}

// sizeRow is the part of heap_objects that a tally needs.
type sizeRow struct {
	table.InSnapshot
	TypeID     int64 `parquet:"type_id"`
	Size       int64 `parquet:"size"`
	Generation int32 `parquet:"generation"`
	Unlisted   int32 `parquet:"unlisted"`
}

func (*sizeRow) Table() string { return new(table.HeapObject).Table() }

var (
	generationNames = []string{"gen0", "gen1", "gen2", "large", "pinned", "other"}
	handleKinds     = []string{table.RootStrong, table.RootPinned, table.RootWeak, table.RootDependent}
)

// Types tallies every snapshot. Latest is the graph of the Latest snapshot, which gives the retained bytes.
func (h *Heap) Types(latest *Graph) (*Types, error) {
	t := &Types{Process: h.Process, Snapshots: h.Snapshots, From: latest.Snapshot.Number, To: latest.Snapshot.Number}
	if whole := h.Whole(); len(whole) > 0 {
		t.From = whole[0].Number
	}
	if err := h.tally(t); err != nil {
		return nil, err
	}
	retained := latest.retainedBy(len(h.types.all), func(o object) int32 { return int32(latest.shape(o).typ) })
	for n := range t.Types {
		t.Types[n].Name, t.Types[n].Own, t.Types[n].RetainedBytes = h.types.all[n].Name, h.types.all[n].Own, retained[n]
	}
	from, to := h.column(t.From), h.column(t.To)
	for _, tallies := range []*[]Tally{&t.Types, &t.Generations, &t.GCHandles} {
		*tallies = slices.DeleteFunc(*tallies, func(y Tally) bool { return slices.Max(y.Counts) == 0 })
		for n := range *tallies {
			y := &(*tallies)[n]
			if y.CountChange = y.Counts[to] - y.Counts[from]; y.Bytes != nil {
				y.BytesChange = y.Bytes[to] - y.Bytes[from]
			}
		}
	}
	slices.SortFunc(t.Types, func(a, b Tally) int {
		return cmp.Or(ownFirst(a.Own, b.Own), cmp.Compare(b.BytesChange, a.BytesChange), cmp.Compare(b.Bytes[to], a.Bytes[to]), cmp.Compare(a.Name, b.Name))
	})
	return t, nil
}

// column returns a snapshot's position in h.Snapshots, or a negative number.
func (h *Heap) column(number int32) int {
	if n, found := slices.BinarySearchFunc(h.Snapshots, number, func(s Snapshot, n int32) int { return cmp.Compare(s.Number, n) }); found {
		return n
	}
	return none
}

func (h *Heap) tally(t *Types) error {
	figures := func() []int64 { return make([]int64, len(h.Snapshots)) }
	t.Types = []Tally{}
	for _, name := range generationNames {
		t.Generations = append(t.Generations, Tally{Name: name, Counts: figures(), Bytes: figures()})
	}
	for _, name := range handleKinds {
		t.GCHandles = append(t.GCHandles, Tally{Name: name, Counts: figures()})
	}
	return errors.Join(
		trace.Scan(h.reader, func(row *sizeRow) {
			column := h.column(row.Snapshot)
			if row.Process != h.Key || column == none {
				return
			}
			typ := h.types.index(row.TypeID)
			for int(typ) >= len(t.Types) {
				t.Types = append(t.Types, Tally{Counts: figures(), Bytes: figures()})
			}
			generation := min(uint32(row.Generation), uint32(len(generationNames)-1))
			for _, y := range [...]*Tally{&t.Types[typ], &t.Generations[generation]} {
				y.Counts[column] += int64(1 + row.Unlisted)
				y.Bytes[column] += row.Size * int64(1+row.Unlisted)
			}
		}),
		trace.Scan(h.reader, func(row *table.HeapRoot) {
			if kind, column := slices.Index(handleKinds, row.Kind), h.column(row.Snapshot); row.Process == h.Key && kind >= 0 && column != none {
				t.GCHandles[kind].Counts[column]++
			}
		}),
	)
}
