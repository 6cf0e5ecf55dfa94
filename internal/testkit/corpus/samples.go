package corpus

import (
	"slices"

	"leaktrace/internal/analyze/series"
	"leaktrace/internal/testkit/heaptest"
)

// Readings is the process's whole count at so many even intervals, as the system gives it.
func (c *Case) Readings(n int) (readings series.Series) {
	const others = 40
	for i := range n {
		t, open := float64(i+1)/float64(n), int64(others)
		for _, l := range slices.Concat(c.lives, c.neighbours) {
			if l.opened <= t && t < l.closed {
				open++
			}
		}
		readings = append(readings, series.Sample(int64(t*float64(c.Duration)), open))
	}
	return readings
}

// ObjectType is the type of the objects that a case's site keeps in a list.
const ObjectType = "App.Item"

// Heap is a case as objects in four to eight snapshots, at even intervals. It also returns the array that holds them.
func (c *Case) Heap() (p *heaptest.Program, items *heaptest.Object) {
	const bytesPerRequest = 8 << 10
	p = heaptest.New()
	list, items := p.List(ObjectType)
	p.Static("Items", list)
	lives := slices.Concat(c.lives, c.neighbours)
	objects := make([]*heaptest.Object, len(lives))
	snapshots, served := 4+c.random.IntN(5), 0
	for i := range snapshots {
		t := (float64(i) + 0.9) / float64(snapshots)
		items.Refs = nil
		for n, l := range lives {
			if l.opened > t || l.closed <= t {
				continue
			}
			if objects[n] == nil {
				objects[n] = p.New(ObjectType, 24)
			}
			items.Add(objects[n])
		}
		requests, _ := slices.BinarySearch(c.requests, t)
		p.Snapshot().Allocated = int64(requests-served) * bytesPerRequest
		served = requests
	}
	return p, items
}
