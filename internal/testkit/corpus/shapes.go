package corpus

import (
	"math"
	"slices"
	"time"
)

// Shape is one way for a site to behave.
type Shape struct {
	Name  string
	Truth Truth
	play  func(*Case)
}

// Shapes lists them all. Add a new one at the end, so that the others keep their cases.
var Shapes = []Shape{
	{"never closes", Leak, func(c *Case) { c.leak(c.scale(20, 500), 0, 1) }},
	{"error path", Leak, func(c *Case) { c.serve(c.brief()); c.leak(c.scale(20, 150), 0, 1) }},
	{"slow leak", Leak, func(c *Case) { c.serve(c.brief()); c.leak(c.between(12, 20), 0, 1) }},
	{"bursty leak", Leak, func(c *Case) {
		for range int(c.between(10, 30)) {
			c.burst(c.workDone(c.random.Float64()), 0.001, int(c.scale(3, 15)), never)
		}
	}},
	{"periodic leak", Leak, func(c *Case) {
		period, n := 1/c.between(6, 30), int(c.scale(3, 12))
		for t := period * c.random.Float64(); t < 1; t += period {
			c.burst(t, 0.002, n, never)
		}
	}},
	{"leak that starts late", Leak, func(c *Case) { c.serve(c.brief()); c.leak(c.scale(25, 200), c.between(0.3, 0.75), 1) }},
	{"leak after warm-up", Leak, func(c *Case) { c.leak(c.scale(30, 500), 0, c.scale(0.002, 0.1)); c.leak(c.scale(25, 150), 0, 1) }},
	{"leak that speeds up", Leak, func(c *Case) {
		for range int(c.scale(25, 200)) {
			c.open(c.workDone(math.Sqrt(c.random.Float64())), never)
		}
	}},
	{"leak under sessions", Leak, func(c *Case) { c.serve(c.exponential(c.scale(0.005, 0.03))); c.leak(c.scale(25, 100), 0, 1) }},
	{"leak under long lives", Leak, func(c *Case) { c.serve(c.logNormal()); c.leak(c.scale(40, 150), 0, 1) }},
	{"leak under batches", Leak, func(c *Case) {
		period := c.between(0.03, 0.15)
		c.batches(func() float64 { return period })
		c.leak(c.scale(25, 100), 0, 1)
	}},
	{"site that stops closing", Leak, func(c *Case) {
		from, brief := c.workDone(c.between(0.3, 0.75)), c.brief()
		for _, t := range c.requests {
			if c.open(t, brief()); t > from {
				c.lives[len(c.lives)-1].closed = never
			}
		}
	}},
	{"leak beside a pool that is freed", Leak, func(c *Case) { c.leak(c.scale(10, 100), 0, 0.02); c.shutDown(); c.leak(c.scale(25, 200), 0, 1) }},
	{"repro, then idle", Leak, func(c *Case) {
		squeeze := c.scale(0.005, 0.2)
		for i := range c.requests {
			c.requests[i] *= squeeze
		}
		c.leak(c.scale(20, 200), 0, 1)
	}},

	{"repros, then work", Suspect, func(c *Case) {
		repros, until, n := int(c.between(3, 9)), c.between(0.05, 0.7), int(c.scale(4, 30))
		for i := range repros {
			c.burst(until*(float64(i)+c.between(0.5, 1))/float64(repros), until/500, n, never)
		}
	}},
	{"leak that stops", Suspect, func(c *Case) { c.serve(c.brief()); c.leak(c.scale(25, 200), c.between(0, 0.25), c.between(0.45, 0.8)) }},
	{"freed only at shutdown", Suspect, func(c *Case) { c.leak(c.scale(25, 400), 0, 1); c.shutDown() }},
	{"error path, freed at shutdown", Suspect, func(c *Case) { c.serve(c.brief()); c.leak(c.scale(40, 200), 0, 1); c.shutDown() }},
	{"leak at the very end", Suspect, func(c *Case) { c.serve(c.brief()); c.leak(c.scale(25, 100), c.between(0.85, 0.95), 1) }},
	{"leak that eases", Suspect, func(c *Case) { n := c.scale(25, 150); c.leak(n, 0, 1); c.leak(n, 0, c.between(0.3, 0.6)) }},
	{"queue that falls behind", Suspect, func(c *Case) {
		lag := c.between(1.3, 3)
		for i, t := range c.requests {
			if c.open(t, never); int(float64(i)*lag) < len(c.requests) {
				c.lives[i].closed = c.requests[int(float64(i)*lag)] + 1e-6
			}
		}
	}},

	{"short lives", Healthy, func(c *Case) { c.serve(c.brief()) }},
	{"sessions", Healthy, func(c *Case) { c.serve(c.exponential(c.scale(0.005, 0.12))) }},
	{"long lives", Healthy, func(c *Case) { c.serve(c.logNormal()) }},
	{"heavy-tailed lives", Healthy, func(c *Case) {
		least, tail := c.scale(0.0005, 0.004), c.between(1.1, 2)
		c.serve(func() float64 { return least * math.Pow(1-c.random.Float64(), -1/tail) })
	}},
	{"expiring cache", Healthy, func(c *Case) { lifetime := c.between(0.05, 0.35); c.serve(func() float64 { return lifetime }) }},
	{"batches", Healthy, func(c *Case) { period := c.between(0.05, 0.3); c.batches(func() float64 { return period }) }},
	{"uneven batches", Healthy, func(c *Case) {
		mean := c.between(0.03, 0.15)
		c.batches(func() float64 { return mean * c.between(0.3, 1.7) })
	}},
	{"cache that evicts the least used", Healthy, func(c *Case) { c.cache(c.zipf(c.between(1.05, 1.2), 5000), int(c.scale(20, 80)), oldest) }},
	{"cache that evicts at random", Healthy, func(c *Case) { c.cache(c.zipf(1.05, 5000), int(c.scale(20, 60)), c.random.IntN) }},
	{"start-up", Healthy, func(c *Case) { c.burst(0, c.scale(0.0001, 0.01), int(c.scale(8, 300)), never) }},
	{"pool that fills early", Healthy, func(c *Case) { c.leak(c.scale(8, 200), 0, c.between(0.02, 0.2)) }},
	{"pool that follows the load", Healthy, func(c *Case) { c.pool(c.scale(2, 15), never) }},
	{"pool that also shrinks", Healthy, func(c *Case) { c.pool(c.scale(3, 30), c.scale(0.02, 0.1)) }},
	{"pool that is freed at shutdown", Healthy, func(c *Case) { c.leak(c.scale(8, 200), 0, c.between(0.01, 0.15)); c.shutDown() }},
	{"sessions that are ended at shutdown", Healthy, func(c *Case) { c.serve(c.exponential(c.scale(0.01, 0.1))); c.shutDown() }},
	// This is also the history of a leak in a run's first requests, which must be listed.
	{"start-up, then short lives", Unsettled, func(c *Case) { c.leak(c.scale(8, 100), 0, 0.03); c.serve(c.brief()) }},
	{"set that is reloaded", Healthy, func(c *Case) {
		period, n := c.between(0.1, 0.4), int(c.scale(8, 100))
		for t := 0.0; t < 1; t += period {
			c.burst(t, 0.001, n, period)
		}
	}},

	{"filling cache of popular keys", Unsettled, func(c *Case) { c.cache(c.zipf(c.between(1.3, 2), 1e6), -1, nil) }},
	{"filling cache of equal keys", Unsettled, func(c *Case) {
		keys := uint64(float64(len(c.requests)) / c.scale(1.5, 8))
		c.cache(func() uint64 { return c.random.Uint64N(keys) }, -1, nil)
	}},
	{"cache that stops when full", Unsettled, func(c *Case) { c.leak(c.scale(20, 400), 0, c.between(0.3, 0.75)) }},
	{"cache that was full before", Unsettled, func(c *Case) {
		c.leak(c.scale(30, 200), 0, 1)
		for _, l := range c.lives {
			c.lives = append(c.lives, life{-1, l.opened})
		}
	}},
	{"connections that are reopened elsewhere", Unsettled, func(c *Case) {
		c.leak(c.scale(30, 200), 0.02, 1)
		for _, l := range c.lives {
			c.neighbours = append(c.neighbours, life{0, l.opened})
		}
	}},
	{"late pool", Unsettled, func(c *Case) { c.burst(c.between(0.5, 0.95), c.scale(0.001, 0.04), int(c.scale(10, 150)), never) }},
	{"two pools", Unsettled, func(c *Case) {
		c.burst(0, 0.02, int(c.scale(10, 100)), never)
		c.burst(c.between(0.4, 0.95), 0.02, int(c.scale(10, 100)), never)
	}},
	{"lives as long as the run", Unsettled, func(c *Case) { c.serve(c.exponential(c.scale(0.3, 3))) }},
	{"cache that has just begun to expire", Unsettled, func(c *Case) { lifetime := c.between(0.5, 0.9); c.serve(func() float64 { return lifetime }) }},

	{"cache that was filling before", Unsettled, func(c *Case) {
		key := c.zipf(c.between(1.3, 1.6), 1e6)
		for range int(c.between(0.05, 0.25) * float64(len(c.requests))) {
			c.requests = slices.Insert(c.requests, 0, -1)
		}
		c.cache(key, -1, nil)
		c.requests, c.listed = slices.DeleteFunc(c.requests, func(t float64) bool { return t < 0 }), true
	}},
	{"leak that began before", Leak, func(c *Case) {
		n := c.scale(25, 300)
		c.leak(n, 0, 1)
		c.burst(-1, 0, int(n*c.scale(0.1, 10)), never)
		c.listed = true
	}},
	{"error path in a tight loop", Leak, func(c *Case) {
		c.Duration = time.Duration(c.scale(2e5, 3e6))
		c.serve(c.exponential(0.1 / float64(len(c.requests))))
		c.leak(c.scale(20, 150), 0, 1)
	}},
	{"sessions in a tight loop", Healthy, func(c *Case) {
		c.Duration = time.Duration(c.scale(2e5, 3e6))
		c.serve(c.exponential(c.scale(0.001, 0.12)))
	}},
}
