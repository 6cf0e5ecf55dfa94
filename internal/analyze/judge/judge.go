// Package judge gives a verdict on the history of one count. It knows nothing of what is counted.
//
// It first finds the excess: what is open beyond what the site's own lives explain. Then it asks
// when that excess arrived. docs/verdicts.md has the reasoning and the measured error rates.
package judge

import "slices"

// History is what one site opened and closed. Times are in nanoseconds.
type History struct {
	Spans []Span
	// LevelsOnly is true if nothing is known but each span's End, Work, Floor, Peak and Open.
	LevelsOnly bool
	// Born holds when each survivor was opened, in any order, if that is known.
	Born []int64
	// Older counts the things of the same kind that were open before the history began, and still are.
	Older int64
	// Least is the smallest excess that can be a leak: Few, Some or Many.
	Least float64
	// Finalized counts those that were released only after they had been abandoned.
	Finalized int64
	// Unproven counts the survivors that may have been abandoned, with no chance yet to be finalized.
	Unproven int64
	// Lost is the most events that may be missing, and Doubtful the most survivors whose closes those could be.
	// Unseen counts the closes that are known to have gone unreported.
	Lost, Doubtful, Unseen int64
	// Doubt, if set, is a reason known from elsewhere why growth may be no leak of this site's.
	Doubt Reason
	// Joined and Until are when the watch began and ended, if it began while the process was already running. Otherwise both are 0.
	Joined, Until int64
	// Lag is how long a close takes to become known.
	Lag int64

	memory *memory
}

// Span is one stretch of a History. A first span with no Work stands for all that came before the history.
type Span struct {
	End int64
	// Work is what the whole process did in the span, in any unit.
	Work           float64
	Opened, Closed int64
	// Floor and Peak bound the number open during the span, and Open is the number at its end.
	Floor, Peak, Open int64
	// Longest is the longest life among those closed in the span.
	Longest int64
	// Kept counts those opened in the span that were never closed.
	Kept int64
	// Replaced counts the closes of things of the same kind that are older than the history, or whose own site has stopped opening them.
	Replaced int64
}

// Verdict is the judgement on a History.
type Verdict string

// The verdicts.
const (
	Leak       Verdict = "leak"
	Undisposed Verdict = "undisposed"
	Unclear    Verdict = "unclear"
	Plateau    Verdict = "plateau"
	Balanced   Verdict = "balanced"
)

// Verdicts lists every verdict, worst first.
var Verdicts = []Verdict{Leak, Undisposed, Unclear, Plateau, Balanced}

// Severity is greater for a worse verdict.
func (v Verdict) Severity() int { return -slices.Index(Verdicts, v) }

// NeedsAttention is true for the verdicts that a report lists without --all.
func (v Verdict) NeedsAttention() bool { return v == Leak || v == Undisposed || v == Unclear }

// Reason is the evidence that decided a verdict.
type Reason uint8

// The reasons, grouped by their verdict.
const (
	NoExcess Reason = iota

	Once          // it arrived in one stretch, or ever more rarely, and the process worked on
	Turnover      // it grew, and then new ones took the place of old ones
	SeldomDropped // too few were finalized to matter

	TooFew       // it keeps arriving, but there is too little to be sure
	Late         // it arrived too near the end to tell
	Slowing      // it keeps arriving, ever more slowly
	Stopped      // it arrived again and again, then stopped
	AtShutdown   // it kept arriving, and was released only when the work ended
	LongLives    // those that were closed lived so long that the rest may be in use
	Unfollowed   // it rose too seldom to tell, with no word of whether the old ones stay
	Widespread   // much else in the process grew too, as when a job starts up or gathers its results
	Bounded      // it keeps arriving, in a place that can hold only so much
	Brief        // it keeps arriving, but was watched too briefly to tell from a warm-up
	MaybeOthers  // another site may have taken them over
	MaybeMeant   // they were handed on, perhaps on purpose
	MaybeLost    // lost closes could explain it
	MaybeDropped // a finalizer may yet release it
	MaybeRenewed // older ones went as fast as it arrived
	OftenDropped // nearly enough were finalized to be sure
	Unaccounted  // most were gone with no close logged, and no loss explains that

	Finalized // enough were finalized

	Steady   // it keeps arriving at a rate that holds against the work
	Outpaced // the oldest do go, but new ones keep coming faster
)

// Verdict is the verdict that a reason leads to.
func (r Reason) Verdict() Verdict {
	switch {
	case r >= Steady:
		return Leak
	case r == Finalized:
		return Undisposed
	case r >= TooFew:
		return Unclear
	case r >= Once:
		return Plateau
	}
	return Balanced
}

// Dropped is true if the reason is what a finalizer did.
func (r Reason) Dropped() bool { return r == SeldomDropped || r == OftenDropped || r == Finalized }

// Among revises a reason for the number of unrelated counts that grew in one process. Where growth is the rule, it singles nothing out.
func (r Reason) Among(growing int) Reason {
	if r.Verdict() == Leak && growing >= Some {
		return Widespread
	}
	return r
}

// Ruling is a verdict's reason, and the numbers behind it.
type Ruling struct {
	Reason
	// Excess is how many arrived by Horizon, after which those open may still be in use.
	Excess  float64
	Horizon int64
	// Overdue is true if the excess is known by its age, and not only by the count.
	Overdue bool
	// Growing is true if it keeps arriving, whatever doubt there is of the cause.
	Growing bool
	// Until is the share of the work by which all the excess had arrived.
	Until float64
	// later is the part of the excess that came after any warm-up.
	later float64
}

func (r Ruling) because(reason Reason) Ruling {
	r.Reason = reason
	return r
}

func (r Ruling) worseThan(other Ruling) bool {
	return r.Verdict().Severity() > other.Verdict().Severity()
}

// Judge is a pure function of h.
func Judge(h History) Ruling {
	h.memory = memories.Get().(*memory)
	defer memories.Put(h.memory)
	h.memory.numbers = h.memory.numbers[:0]
	r := h.weigh()
	if r.Growing = r.Verdict() == Leak; r.Growing {
		r.Reason = h.doubt(r)
	} else if !r.Verdict().NeedsAttention() && h.mostlyUnseen() {
		r.Reason = Unaccounted
	}
	// What a finalizer did is a fact, and needs no trend.
	dropped := NoExcess
	switch n := float64(h.Finalized); {
	case n >= h.Least:
		dropped = Finalized
	case n >= h.Least*nearly:
		dropped = OftenDropped
	case n > 0:
		dropped = SeldomDropped
	}
	if other := r.because(dropped); other.worseThan(r) {
		return other
	}
	return r
}

// doubt looks for another explanation of what seems a leak.
func (h *History) doubt(r Ruling) Reason {
	survivors := float64(h.Spans[len(h.Spans)-1].Open)
	switch proven := survivors - float64(h.Unproven); {
	case h.Doubt != NoExcess:
		return h.Doubt
	case float64(h.Doubtful) > min(r.later*nearly, r.Excess-h.Least):
		return MaybeLost
	case h.Unproven > 0 && proven < max(h.Least, survivors*provenShare):
		return MaybeDropped
	case h.renewsOlder():
		return MaybeRenewed
	case h.isTailOfEarlierWork():
		return Brief
	}
	return r.Reason
}

// isTailOfEarlierWork is true of arrivals that were under way when the watch began, and soon ended.
// A repro is begun afterwards, so these may be the last of a start-up, however idle the process then seems.
func (h *History) isTailOfEarlierWork() bool {
	if h.Until == 0 || len(h.Born) == 0 {
		return false
	}
	// A busy process may be slow to answer, but what was seen was being watched.
	joined := min(h.Joined, slices.Min(h.Born))
	first, last := slices.Min(h.Born)-joined, slices.Max(h.Born)-joined
	gap := (last - first) / int64(len(h.Born))
	return first <= pauseContrast*gap && float64(last) < startShare*float64(h.Until-joined)
}

func (h *History) mostlyUnseen() bool {
	var opened float64
	for _, s := range h.Spans {
		opened += float64(s.Opened)
	}
	return float64(h.Unseen) > max(h.Least, float64(h.Lost), opened*nearly)
}

// Between is the history of the survivors that were opened between two times, less those that may be in use.
func (h History) Between(from, to int64) History {
	lives := livesIn(h.Spans)
	lives.lastClose = max(lives.lastClose, h.Spans[max(0, h.workEnd()-1)].End)
	_, horizon := h.byAge(h.Spans, lives)
	spans, work := h.Spans, h.accumulate(h.Spans, func(int) float64 { return 0 })
	h.Born = slices.Sorted(slices.Values(h.Born))
	earlier, _ := slices.BinarySearch(h.Born, from)
	h.Born, h.Older = slices.DeleteFunc(h.Born[earlier:], func(t int64) bool { return t > to }), h.Older+int64(earlier)
	h.Spans, h.Unseen = nil, 0
	var open int64
	for i, s := range spans {
		if s.End < from || work.at[i] > horizon {
			continue
		}
		by, _ := slices.BinarySearch(h.Born, s.End+1)
		kept := int64(by) - open
		// Nothing says how much of the work at either end was inside.
		if len(h.Spans) == 0 || s.End > to {
			s.Work = float64(kept)
		}
		h.Spans, open = append(h.Spans, Span{End: s.End, Work: s.Work, Opened: kept, Kept: kept, Floor: open, Peak: open + kept, Open: open + kept}), open+kept
	}
	return h
}

// renewsOlder recognises a cache that was full before the history began: its new entries pile up while the old ones go.
func (h *History) renewsOlder() bool {
	working := h.Spans[:h.workEnd()]
	gone := h.accumulate(working, func(i int) float64 { return float64(working[i].Replaced) }).bins(0, 1, 3)
	come := h.accumulate(working, func(i int) float64 { return float64(working[i].Kept) }).bins(0, 1, 3)
	// The first third also holds what was merely in flight at the start.
	return gone[1] > 0 && gone[2] > 0 && !exceeds(come[1]+come[2], gone[1]+gone[2])
}
