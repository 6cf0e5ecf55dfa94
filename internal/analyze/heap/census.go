package heap

import (
	"slices"

	"leaktrace/internal/analyze/judge"
)

// maxCompared bounds the snapshots whose graphs are loaded to look for growth.
const maxCompared = 8

// history counts every class in each of the snapshots compared.
type history struct {
	// walk covers the last of them.
	*walk
	snapshots []Snapshot
	censuses  []census
	activity  []int64
}

// census is one snapshot's figures by class and by type.
type census struct {
	byClass, byType []figures
	followed        bool
}

type figures struct {
	count, bytes int64
	// rooted counts the objects that a root holds directly, and linked those that another of their class holds.
	rooted, linked int64
	// born counts them by the first of the compared snapshots that had them.
	born [maxCompared]int32
}

// history returns nil if there are not two snapshots to compare.
func (h *Heap) history(whole []Snapshot) (*history, error) {
	if len(whole) < 2 {
		return nil, nil
	}
	y, c := &history{snapshots: spreadOut(whole)}, newClasses(h.types)
	y.activity = h.activity(y.snapshots)
	err := h.eachGraph(y.snapshots, func(g *Graph) {
		w := g.walkFromRoots(c)
		y.censuses = append(y.censuses, w.census(y.snapshots[:len(y.censuses)]))
		if len(y.censuses) == len(y.snapshots) {
			g.paths, y.walk = w, w
		}
	})
	return y, err
}

// spreadOut picks at most maxCompared snapshots, evenly, with the first and the last.
func spreadOut(all []Snapshot) []Snapshot {
	picked := make([]Snapshot, min(len(all), maxCompared))
	for i := range picked {
		picked[i] = all[i*(len(all)-1)/(len(picked)-1)]
	}
	return picked
}

// tracingBytes is about the most that asking for a snapshot allocates in an idle process.
const tracingBytes = 48 << 10

// activity measures each interval in bytes allocated, so that an idle spell does not pass for a
// plateau. Where the trace does not give those, every interval counts the same. Interval i ends at snapshot i.
func (h *Heap) activity(compared []Snapshot) []int64 {
	measured := slices.ContainsFunc(h.Snapshots, func(s Snapshot) bool { return s.allocated > 0 })
	bytes := make([]int64, len(compared))
	for i := 1; i < len(compared); i++ {
		for _, s := range h.Snapshots[h.column(compared[i-1].Number)+1 : h.column(compared[i].Number)+1] {
			if measured {
				bytes[i] += max(0, s.allocated-tracingBytes)
			} else {
				bytes[i] += tracingBytes
			}
		}
		var own int64
		for _, a := range h.work {
			if a.Nanos > compared[i-1].Nanos && a.Nanos <= compared[i].Nanos {
				own += a.Bytes
			}
		}
		// The program's own allocations only measure what tracing drowns. Busy types are reported in batches, long after the work.
		bytes[i] = max(bytes[i], min(own, tracingBytes))
	}
	return bytes
}

func (w *walk) census(earlier []Snapshot) census {
	g := w.graph
	c := census{byClass: make([]figures, len(w.all)), byType: make([]figures, len(w.types.all))}
	for _, o := range w.order {
		if g.frozen(o) {
			continue
		}
		f := &c.byClass[w.class[o]]
		f.count += g.weight(o)
		f.bytes += g.shape(o).size
		born, first := len(earlier), g.shape(o).firstSnapshot
		for first != 0 && born > 0 && first <= earlier[born-1].Number {
			born, c.followed = born-1, true
		}
		f.born[born]++
		if holder := w.holder[o]; holder == none {
			f.rooted += g.weight(o)
		} else if w.class[holder] >= w.class[o] {
			f.linked += g.weight(o)
		}
	}
	for id, f := range c.byClass {
		if f.count > 0 {
			sum := &c.byType[w.all[id].typ]
			sum.count, sum.bytes = sum.count+f.count, sum.bytes+f.bytes
			for i, n := range f.born {
				sum.born[i] += n
			}
		}
	}
	return c
}

func figuresAt(all []figures, i int32) figures {
	if int(i) < len(all) {
		return all[i]
	}
	return figures{}
}

func (y *history) latest(id int32) figures { return y.censuses[len(y.censuses)-1].byClass[id] }

// series follows a class. The same objects can lie on another path in another snapshot, as when an async
// method is waiting in one and running in the next. So where the class is absent, its type's total stands in.
func (y *history) series(id int32) series {
	typ := int32(y.all[id].typ)
	elsewhere := y.censuses[len(y.censuses)-1].byType[typ].count - y.latest(id).count
	var s series
	for _, c := range y.censuses {
		f := figuresAt(c.byClass, id)
		if f.count == 0 {
			f = figuresAt(c.byType, typ)
			f.count = max(0, f.count-elsewhere)
		}
		s.counts, s.born = append(s.counts, f.count), append(s.born, f.born)
	}
	return s
}

// series follows one class through the snapshots that are compared. born is nil if only the counts are known.
type series struct {
	counts []int64
	born   [][maxCompared]int32
}

func (s series) growth() int64 { return s.counts[len(s.counts)-1] - s.counts[0] }

// judge takes each interval between snapshots for a span.
func (y *history) judge(s series, least float64) judge.Ruling {
	last := len(s.counts) - 1
	h := judge.History{Least: least, LevelsOnly: s.born == nil || !y.censuses[last].followed}
	for i, n := range s.counts {
		before := s.counts[max(0, i-1)]
		span := judge.Span{End: y.snapshots[i].Nanos, Work: float64(y.activity[i]), Floor: min(before, n), Peak: max(before, n), Open: n}
		// An interval in which a count rose was not idle, however little it allocated.
		if n > before {
			span.Work = max(span.Work, tracingBytes)
		}
		if !h.LevelsOnly {
			span.Opened, span.Kept = min(n, int64(s.born[i][i])), min(n, int64(s.born[last][i]))
			for j := i - 1; j >= 0; j-- {
				if s.born[i][j] < s.born[i-1][j] {
					span.Longest = y.snapshots[i-1].Nanos - y.snapshots[j].Nanos
				}
			}
			if i > 0 {
				span.Floor = min(before, n-span.Opened)
				span.Closed = before - span.Floor
			}
		}
		h.Spans = append(h.Spans, span)
	}
	return judge.Judge(h)
}

// moved is true if a class's type did not grow with it, so that its objects only came from elsewhere.
func (y *history) moved(id int32, growth int64) bool {
	return 2*y.typeGrowth(id) < growth
}

// typeGrowth is how many objects of a class's type the whole heap gained.
func (y *history) typeGrowth(id int32) int64 {
	typ := int32(y.all[id].typ)
	return y.censuses[len(y.censuses)-1].byType[typ].count - figuresAt(y.censuses[0].byType, typ).count
}
