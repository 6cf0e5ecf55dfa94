package pdb

import (
	"sort"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/paged"
	"leaktrace/internal/symbolize/undecorate"
)

// publicTable is the public symbols, in order of address.
type publicTable struct{ offsets, records paged.Reader }

func (t publicTable) at(i int) (start address, name paged.Reader) {
	kind, body := nextRecord(t.records.At(t.offsets.At(4 * int64(i)).Size()))
	if kind != symPublic {
		return 0, body
	}
	body.Skip(4) // flags
	start = readAddress(&body)
	return start, body
}

// findPublics names what no procedure covers, which in a stripped PDB is everything. A public
// symbol has no length, so it is used only inside the linker contribution that it lies in.
func (f *File) findPublics(all queries, l layout) {
	r := f.stream(f.publicsStream)
	if !r.More() {
		return
	}
	const headerSize = 28
	header := r.Take(headerSize)
	r.Skip(header.Size()) // the hash table
	table := publicTable{r.Take(header.Size()), f.stream(f.recordsStream)}
	for _, q := range all {
		if q.function != "" || q.floor == 0 {
			continue
		}
		after := sort.Search(int(table.offsets.Len()/4), func(i int) bool {
			start, _ := table.at(i)
			return start > q.address
		})
		if after == 0 {
			continue
		}
		if start, name := table.at(after - 1); start >= q.floor {
			q.result.Frames = []debuginfo.Frame{{Function: undecorate.Name(name.Text(), f.x86), Position: q.position}}
			q.result.Public = true
			if !l.toSource.More() {
				q.result.Displacement = uint32(q.address - start)
			}
		}
	}
}
