package corpus

import (
	"math"
	"math/rand/v2"
	"time"
)

// Change is something that should not matter to a verdict. It draws on its own random numbers, so the case stays as it was.
type Change struct {
	Name  string
	Apply func(c *Case, random *rand.Rand)
}

// Changes lists them all. Each lasts from a thousandth of the run to ten times as long.
var Changes = []Change{
	{"work before", func(c *Case, random *rand.Rand) {
		c.Lead = span(random)
		c.addUnrelated(random, -c.Lead, 0)
	}},
	{"work during", func(c *Case, random *rand.Rand) {
		from := random.Float64()
		c.addUnrelated(random, from, min(1, from+span(random)))
	}},
	{"work after", func(c *Case, random *rand.Rand) {
		c.Trail = span(random)
		c.addUnrelated(random, 1, 1+c.Trail)
	}},
	{"idle before", func(c *Case, random *rand.Rand) { c.Lead = span(random) }},
	{"idle after", func(c *Case, random *rand.Rand) { c.Trail = span(random) }},
}

func span(random *rand.Rand) float64 { return math.Pow(10, 4*random.Float64()-3) }

// addUnrelated has another site open and close from 50 to 20,000 handles.
func (c *Case) addUnrelated(random *rand.Rand, from, to float64) {
	for range int(50 * math.Pow(400, random.Float64())) {
		t := from + (to-from)*random.Float64()
		c.unrelated = append(c.unrelated, life{t, t + 1e-9})
	}
}

// Lasts is the time from the site's first open to its last.
func (c *Case) Lasts() time.Duration {
	first, last := 1.0, 0.0
	for _, l := range c.lives {
		first, last = min(first, max(0, l.opened)), max(last, l.opened)
	}
	return time.Duration((last - first) * float64(c.Duration))
}
