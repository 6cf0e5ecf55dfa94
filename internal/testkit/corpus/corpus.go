// Package corpus generates labelled histories of one call site, from a seed. Each label is true by construction.
package corpus

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// Truth is what a shape really is, and so which verdicts are fair.
type Truth string

// The truths.
const (
	Leak      Truth = "leak"      // must be listed, nearly always as a leak
	Suspect   Truth = "suspect"   // leaks, but a history cannot prove it: must be listed
	Healthy   Truth = "healthy"   // never a leak, and seldom listed
	Unsettled Truth = "unsettled" // bounded, but a history cannot prove it: never a leak
)

// Case is one generated process. Times run from 0 to 1.
type Case struct {
	Shape
	Load     string
	Duration time.Duration
	// Lossy is true if some events never arrive.
	Lossy bool
	// Lead and Trail lengthen the recording at either end, as shares of Duration.
	Lead, Trail float64

	random *rand.Rand
	// requests are when the process did a unit of its work.
	requests []float64
	lives    []life
	// neighbours are handles of the site's type that another site opened.
	neighbours []life
	// unrelated are those that a Change has added.
	unrelated []life
	// listed is true if the recording is sure to end with the system's list of open handles, which shows those that are older than it.
	listed bool
}

// life is one handle of the site. One that is older than the history opens before 0.
type life struct{ opened, closed float64 }

var never = math.Inf(1)

// loads are rates of work over the run, at most 1.
var loads = []struct {
	name string
	rate func(t, phase float64) float64
}{
	{"flat", func(_, _ float64) float64 { return 1 }},
	{"flat", func(_, _ float64) float64 { return 1 }},
	{"rising", func(t, _ float64) float64 { return 0.1 + 0.9*t }},
	{"falling", func(t, _ float64) float64 { return 1 - 0.75*t }},
	{"waves", func(t, phase float64) float64 { return 0.6 + 0.4*math.Sin(2*math.Pi*(t*(2+3*phase)+phase)) }},
	{"pauses", func(t, phase float64) float64 { return math.Ceil(0.6 - math.Mod(t*(4+4*phase), 1)) }},
	{"spike", func(t, phase float64) float64 { return 0.2 + 0.8*math.Exp(-(t-phase)/0.03*((t-phase)/0.03)) }},
}

// Generate makes so many cases of each shape. The same seed gives the same cases.
func Generate(seed uint64, each int) (cases []*Case) {
	for s, shape := range Shapes {
		for n := range each {
			c := &Case{Shape: shape, random: rand.New(rand.NewPCG(seed, uint64(s)<<32|uint64(n)))}
			load, phase := loads[c.random.IntN(len(loads))], c.random.Float64()
			c.Load, c.Duration, c.Lossy = load.name, time.Duration(c.scale(10e9, 3600e9)), c.chance(0.15)
			for want := int(c.scale(500, 3000)); len(c.requests) < want; {
				if t := c.random.Float64(); c.chance(load.rate(t, phase)) {
					c.requests = append(c.requests, t)
				}
			}
			slices.Sort(c.requests)
			shape.play(c)
			cases = append(cases, c)
		}
	}
	return cases
}

func (c *Case) chance(p float64) bool { return c.random.Float64() < p }

func (c *Case) between(low, high float64) float64 { return low + (high-low)*c.random.Float64() }

// scale is as likely to fall in any one doubling as in another.
func (c *Case) scale(low, high float64) float64 { return low * math.Pow(high/low, c.random.Float64()) }

func (c *Case) open(at, lifetime float64) { c.lives = append(c.lives, life{at, at + lifetime}) }

// burst opens n over a short time.
func (c *Case) burst(at, width float64, n int, lifetime float64) {
	for range n {
		c.open(at+width*c.random.Float64(), lifetime)
	}
}

// workDone is the time by which a share of the requests had been served.
func (c *Case) workDone(share float64) float64 {
	return c.requests[int(share*float64(len(c.requests)-1))]
}

// leak keeps n handles, at requests picked from between two shares of the work.
func (c *Case) leak(n, from, to float64) {
	for range int(n) {
		c.open(c.workDone(c.between(from, to)), never)
	}
}

// serve opens one handle a request.
func (c *Case) serve(lifetime func() float64) {
	for _, t := range c.requests {
		c.open(t, lifetime())
	}
}

func (c *Case) exponential(mean float64) func() float64 {
	return func() float64 { return mean * c.random.ExpFloat64() }
}

func (c *Case) brief() func() float64 { return c.exponential(c.scale(1e-5, 2e-3)) }

func (c *Case) logNormal() func() float64 {
	median, sigma := c.scale(0.002, 0.01), c.between(1, 1.4)
	return func() float64 { return median * math.Exp(sigma*c.random.NormFloat64()) }
}

// batches holds each request's handle until the next flush.
func (c *Case) batches(period func() float64) {
	flush := 0.0
	for _, t := range c.requests {
		for flush <= t {
			flush += period()
		}
		c.open(t, flush-t)
	}
}

// zipf picks keys whose chance falls as a power of their rank.
func (c *Case) zipf(exponent float64, keys uint64) func() uint64 {
	return rand.NewZipf(c.random, exponent, 1, keys).Uint64
}

// cache opens a handle on each miss. Once full it closes the one that victim picks from those in order of last use.
func (c *Case) cache(key func() uint64, capacity int, victim func(n int) int) {
	var order []uint64
	held := map[uint64]int{}
	for _, t := range c.requests {
		k := key()
		if _, hit := held[k]; hit {
			order = append(slices.DeleteFunc(order, func(other uint64) bool { return other == k }), k)
			continue
		}
		if len(order) == capacity {
			i := victim(len(order))
			c.lives[held[order[i]]].closed = t
			delete(held, order[i])
			order = slices.Delete(order, i, i+1)
		}
		held[k], order = len(c.lives), append(order, k)
		c.open(t, never)
	}
}

func oldest(int) int { return 0 }

// pool lends a handle to each request, and opens one when none is free. It closes those that stay idle for too long.
func (c *Case) pool(inUse, idleLimit float64) {
	use := c.exponential(inUse / float64(len(c.requests)))
	var freeAt []float64
	for _, t := range c.requests {
		i := slices.IndexFunc(freeAt, func(free float64) bool { return free <= t && t < free+idleLimit })
		if i < 0 {
			i, freeAt = len(freeAt), append(freeAt, 0)
			c.open(t, never)
		}
		freeAt[i] = t + use()
		c.lives[i].closed = freeAt[i] + idleLimit
	}
}

// shutDown closes all that is open once the last request is served.
func (c *Case) shutDown() {
	end := c.workDone(1)
	for i, l := range c.lives {
		c.lives[i].closed = min(l.closed, max(l.opened, end)+(1-end)*c.between(0.1, 0.9))
	}
}
