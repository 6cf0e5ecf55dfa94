package fleet

import (
	"fmt"
	"maps"
	"path"
	"slices"
)

// Store reads a store. Names start from it, and have forward slashes.
type Store interface {
	// List returns the names of what is in a folder, or none if there is no such folder.
	List(folder string) ([]string, error)
	Read(name string) ([]byte, error)
}

// Catalog lists the traces that a store has summaries of. It reads only the merged parts.
type Catalog struct {
	store Store
	// entries is by trace id.
	entries map[string]entry
}

// entry is where a trace's row is, and the row itself if that is in a merged part.
type entry struct {
	partition string
	row       *Trace
}

// OpenCatalog gives an empty Catalog for a store without summaries.
func OpenCatalog(store Store) (*Catalog, error) {
	c := &Catalog{store, map[string]entry{}}
	partitions, err := store.List(path.Join(Folder, Traces))
	if err != nil {
		return nil, err
	}
	for _, partition := range partitions {
		if !IsPartition(partition) {
			continue
		}
		if err := c.add(partition); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Catalog) add(partition string) error {
	parts, err := c.store.List(path.Join(Folder, Traces, partition))
	if err != nil {
		return err
	}
	for _, part := range slices.Sorted(slices.Values(parts)) {
		if id, isOwn := OwnerOf(part); isOwn {
			c.entries[id] = entry{partition: partition}
		} else if IsMerged(part) {
			rows, err := c.read(partition, part)
			if err != nil {
				return err
			}
			for i := range rows {
				c.entries[rows[i].TraceID] = entry{partition, &rows[i]}
			}
		}
	}
	return nil
}

func (c *Catalog) read(partition, part string) ([]Trace, error) {
	name := path.Join(Folder, Traces, partition, part)
	data, err := c.store.Read(name)
	if err != nil {
		return nil, err
	}
	rows, err := decode[Trace](data)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): delete it, and run `leaktrace index` on the store", name, err)
	}
	return rows, nil
}

// Has reports whether a trace has a summary.
func (c *Catalog) Has(id string) bool {
	_, found := c.entries[id]
	return found
}

// IDs lists the traces, in order.
func (c *Catalog) IDs() []string { return slices.Sorted(maps.Keys(c.entries)) }

// Chooses judges a trace that the Catalog has. It reads the trace's row only if the day does not decide.
func (c *Catalog) Chooses(f Filter, id string) (bool, error) {
	e := c.entries[id]
	switch {
	case !f.MayChooseIn(e.partition):
		return false, nil
	case len(f.Labels) == 0 && e.partition > partitionName(f.Since):
		return true, nil
	case e.row != nil:
		return f.Chooses(e.row.Started(), e.row.Labels), nil
	}
	rows, err := c.read(e.partition, OwnPart(id))
	return len(rows) > 0 && f.Chooses(rows[0].Started(), rows[0].Labels), err
}
