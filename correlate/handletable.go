package correlate

import (
	"maps"
)

// handleTable holds a process's open kernel handles by value. Windows issues values
// densely, in steps of four, so most fit an array; a value far beyond the rest goes to a map.
type handleTable struct {
	dense  []*handle
	sparse map[uint32]*handle
	count  int
}

func (t *handleTable) get(value uint32) *handle {
	if i := int(value / 4); i < len(t.dense) && t.dense[i] != nil {
		return t.dense[i]
	}
	return t.sparse[value]
}

// add takes a value that is free.
func (t *handleTable) add(value uint32, h *handle) {
	const slack = 1024
	t.count++
	i := int(value / 4)
	if i >= len(t.dense) && i < 4*t.count+slack {
		t.dense = append(t.dense, make([]*handle, i+1-len(t.dense))...)
	}
	if i < len(t.dense) {
		t.dense[i] = h
		return
	}
	if t.sparse == nil {
		t.sparse = map[uint32]*handle{}
	}
	t.sparse[value] = h
}

// remove takes a value that is held.
func (t *handleTable) remove(value uint32) {
	t.count--
	if i := int(value / 4); i < len(t.dense) && t.dense[i] != nil {
		t.dense[i] = nil
	} else {
		delete(t.sparse, value)
	}
}

func (t *handleTable) all(yield func(*handle) bool) {
	for _, h := range t.dense {
		if h != nil && !yield(h) {
			return
		}
	}
	maps.Values(t.sparse)(yield)
}
