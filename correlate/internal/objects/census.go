package objects

import "slices"

// Census lists the objects of a heap dump in the order given. A dump walks each
// region of the heap upwards, so that order falls into sorted runs without sorting.
type Census struct {
	runs    [][]Object
	filling []Object
}

// Add appends an object.
func (c *Census) Add(o Object) {
	if n := len(c.filling); n == runObjects || n > 0 && o.Address <= c.filling[n-1].Address {
		c.seal()
	}
	c.filling = append(c.filling, o)
}

func (c *Census) seal() {
	if len(c.filling) > 0 {
		c.runs, c.filling = append(c.runs, slices.Clone(c.filling)), c.filling[:0]
	}
}

// All yields each object, which the caller may change but not move.
func (c *Census) All(yield func(*Object) bool) {
	c.seal()
	for _, run := range c.runs {
		for i := range run {
			if !yield(&run[i]) {
				return
			}
		}
	}
}

// Recall copies what the tracker knows into the census's objects.
func (t *Tracker) Recall(c *Census) {
	t.seal()
	c.seal()
	for _, known := range t.runs {
		for _, run := range c.runs {
			if run[0].Address <= known[len(known)-1].Address && known[0].Address <= run[len(run)-1].Address {
				recallRun(run[firstAt(run, known[0].Address):], known[firstAt(known, run[0].Address):])
			}
		}
	}
}

func recallRun(run, known []Object) {
	for len(run) > 0 && len(known) > 0 {
		switch {
		case run[0].Address < known[0].Address:
			run = run[1:]
		case run[0].Address == known[0].Address:
			run[0] = known[0]
			fallthrough
		default:
			known = known[1:]
		}
	}
}

// Adopt replaces all that the tracker knows with a census of the whole heap, which must not be used again.
func (t *Tracker) Adopt(c *Census) {
	c.seal()
	t.runs, t.fresh = c.runs, t.fresh[:0]
}
