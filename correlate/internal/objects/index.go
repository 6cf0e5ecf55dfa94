package objects

import (
	"math"
	"slices"

	"leaktrace/event"
)

// Index answers for every object of a heap dump, and fastest for rising addresses.
type Index struct {
	all []Object
	// next is the first that begins past the last address asked for.
	next int
}

// Index copies what the tracker knows.
func (t *Tracker) Index() *Index {
	t.seal()
	return &Index{all: sorted(slices.Concat(t.runs...))}
}

// Tag returns the tag at an address, or 0.
func (x *Index) Tag(address event.Address) uint32 {
	passed := x.next < len(x.all) && x.all[x.next].Address <= address
	if passed || x.next > 0 && x.all[x.next-1].Address > address {
		x.next = firstAt(x.all, address+1)
	}
	if x.next > 0 && address <= x.all[x.next-1].last() {
		return x.all[x.next-1].Tag
	}
	return 0
}

// Builder gathers the tags of a dump's objects, to replace all that a tracker knew.
type Builder struct{ tagged []Object }

// Add tags an object. If it adjoins the one before, with no room for another between, the two may share a stretch.
func (c *Builder) Add(address event.Address, tag uint32, adjoins bool) {
	if n := len(c.tagged); adjoins && n > 0 {
		if o := &c.tagged[n-1]; o.Tag == tag && address-o.Address < math.MaxUint32 {
			o.Extent = uint32(address - o.Address)
			return
		}
	}
	c.tagged = append(c.tagged, Object{Address: address, Tag: tag})
}

// Tracker returns one that knows what was added, which must not be used again.
func (c *Builder) Tracker() Tracker {
	return Tracker{runs: slices.Collect(slices.Chunk(sorted(c.tagged), runObjects))}
}
