package judge

import (
	"math"
	"slices"
	"sort"

	"leaktrace/internal/analyze/series"
)

// classify asks when an excess arrived.
func (h *History) classify(spans series.Series, excess curve) trend {
	first, last, pause, rises := excess.extent()
	r := trend{Evidence: Evidence{Excess: excess.total[len(spans)-1], Horizon: spans.Last().End, Until: last}}
	baseline := excess.by(0)
	if r.Excess < 1 {
		return r
	} else if r.Excess-baseline < h.MinCount/2 {
		return r.as(OneStretch)
	}
	clock := excess.byClock(spans)
	began, ended, _, _ := clock.extent()
	// A handful within a moment is one event, however much of the work that moment held.
	if r.Excess < h.MinCount && ended-began < lastingShare && ended < 1-endShare {
		return r.as(OneStretch)
	}
	work := h.accumulate(spans, func(i int) float64 { return spans[i].Work })
	if rest := 1 - last; rest > restShare*(1-first) && rest > 2*pause {
		lasted := last > startShare && last-first > lastingShare && rises > 1
		if r.pattern = OneStretch; lasted && h.rateTest(excess, first, last).pattern != OneStretch {
			r.pattern = Stopped
		}
	} else {
		p := h.rateTest(excess, first, 1)
		if p.pattern == Steady && 1-first < lastingShare && !h.stoppedClosing(spans, began) {
			p.pattern = Late
		}
		p = h.retestOnWallTime(clock, work.byClock(spans), p, indexOfDispersion(excess.bins(first, 1, binCount)))
		r.pattern, r.afterWarmUp = p.pattern, p.later
	}
	// Fewer rises are enough only where there were no more spans to rise in.
	switch throughout := first == 0 && last == 1 && pause == 0; {
	case r.pattern == OneStretch && r.Excess >= h.MinCount && h.inLikeSteps(r.Horizon):
		r.pattern = Stopped
	case r.pattern == OneStretch && r.Excess >= h.MinCount && h.recursByClock(r.Horizon):
		r.pattern = Recurring
	case r.pattern == OneStretch && r.Excess-excess.by(1-endShare) >= min(h.MinCount, max(MinForSite, h.MinCount/2)):
		r.pattern = Late
	case r.pattern != Steady || rises >= leastRises:
	case !throughout || rises == 1 && baseline == 0:
		r.pattern = Late
	case h.LevelsOnly:
		r.pattern = Untracked
	}
	return r
}

// retestOnWallTime gives a second opinion where the work is a poor measure. It takes the excess and the work along time,
// and how unevenly the excess lay along the work.
func (h *History) retestOnWallTime(clock, work curve, byWork rate, unevenness float64) rate {
	first, last, _, _ := clock.extent()
	// With next to no other work, an excess is bound to keep pace, unless a stray open or two pass for a rush.
	alone := work.by(last)-work.by(first) < clock.by(last)*aloneShare
	if byWork.pattern == Steady {
		// The last span may end with a long wait.
		until := before(clock.at, sort.SearchFloat64s(clock.at, last))
		// Work that has nothing to do with the site makes its arrivals look less even than the clock does.
		unrelated := h.OpenTimes != nil && until > first && unevenness > unrelatedDispersion*burstiness(clock.bins(first, until, binCount))
		if (alone || unrelated) && until > first && h.rateTest(clock, first, until).pattern == Slowing {
			byWork.pattern = Slowing
		}
		return byWork
	}
	// One great spell of activity squeezes all else into a corner of the work. A rising load is no such spell: a pool follows it.
	load := work.bins(first, 1, binCount)
	spell := slices.Max(work.bins(0, 1, binCount)) > work.by(1)*spellShare
	level := median(load[binCount*2/3:]) <= slowerBy*median(load[:binCount/3])
	switch byClock := h.rateTest(clock, first, 1); {
	case byClock.pattern != Steady || 1-first < startShare || 1-last > restShare:
	case spell && level || alone && byWork.pattern != Late:
		return byClock
	case byWork.pattern == OneStretch:
		byWork.pattern = Slowing
	}
	return byWork
}

// stoppedClosing is true of a site that has, from a moment on the clock, gone on opening as before and closed next to nothing.
// What it piles up is then its ordinary work, though it is weighed as little.
func (h *History) stoppedClosing(spans series.Series, moment float64) bool {
	opened := h.openedByClock(spans)
	closed := h.accumulate(spans, func(i int) float64 { return float64(spans[i].Closed) }).byClock(spans)
	since, earlier := opened.by(1)-opened.by(moment), closed.by(moment)-closed.by(max(0, moment-(1-moment)))
	lasting := 1-moment > lastingShare && since > opened.by(1)*lastingShare
	return lasting && since < slowerBy*earlier && closed.by(1)-closed.by(moment) < since*lastingShare
}

// rate is how the rate of arrivals behaved, and how many came after any warm-up.
type rate struct {
	pattern Rule
	later   float64
}

func (h *History) rateTest(excess curve, from, to float64) rate {
	bins := excess.bins(from, to, binCount)
	// Arrivals in step with the work owe nothing to chance, and are no cache's misses. A few spans look even only for being shared out.
	even := len(excess.at) >= binCount && dispersion(bins) < evenDispersion
	spread, warmUp := burstiness(bins), warmUpBins(bins, even)
	later, steady := bins[warmUp:], keepsRate(bins, spread)
	p := rate{Steady, series.Sum(later)}
	n := series.Sum(bins)
	if !steady && warmUp > 0 {
		n, steady = p.later, keepsRate(later, spread) && !fitsFillingCache(bins, warmUp, spread)
	}
	steady = steady && (even || !h.continuesFillingCache(series.Sum(bins[:warmUp]), later, spread))
	switch n = math.Round(n); {
	case !steady && series.Sum(bins[binCount/3:]) >= min(h.MinCount, max(h.MinCount/2, series.Sum(bins)*recurringShare)):
		p.pattern = Slowing
	case !steady || n < h.MinCount/2 || outsideTwoBursts(later) < p.later*recurringShare:
		p.pattern = OneStretch
	case n < h.MinCount:
		p.pattern = TooFew
	}
	return p
}

// burstiness is how many times more than single random arrivals chance can move the bins.
func burstiness(bins []float64) float64 { return max(1, dispersion(bins)) }

// dispersion is the bins' variance over their mean: 0 if things arrive evenly, 1 if one by one at random, and more if in bursts.
// It is taken between neighbours and after any warm-up, so that a trend does not add to it.
func dispersion(bins []float64) float64 {
	bins = bins[binCount/4:]
	var squares float64
	for i := 1; i < len(bins); i++ {
		squares += (bins[i] - bins[i-1]) * (bins[i] - bins[i-1]) / 2
	}
	return squares / max(1, series.Sum(bins))
}

// indexOfDispersion is the bins' variance over their mean, trend and all.
func indexOfDispersion(bins []float64) float64 {
	mean := max(1, series.Sum(bins)) / float64(len(bins))
	var squares float64
	for _, n := range bins {
		squares += (n - mean) * (n - mean)
	}
	return squares / float64(len(bins)) / mean
}

// laplaceTest is how far before the middle the arrivals' centre lies, as a share of the whole, and what chance adds to that.
func laplaceTest(bins []float64, spread float64) (early, deviation float64) {
	n := max(1, series.Sum(bins))
	for i, count := range bins {
		early += count / n * (0.5 - (float64(i)+0.5)/float64(len(bins)))
	}
	return early, math.Sqrt(spread / (12 * n))
}

func keepsRate(bins []float64, spread float64) bool {
	early, deviation := laplaceTest(bins, spread)
	return early <= max(mostDrift, zScore*deviation)
}

// warmUpBins counts the first bins, in which the rate was far above that of the rest.
func warmUpBins(bins []float64, even bool) (n int) {
	for i := range int(math.Round(startShare * binCount)) {
		rest := bins[i+1:]
		if bar := warmUpRate * series.Sum(rest) / float64(len(rest)); exceeds(bins[i], bar) || even && bins[i] > bar {
			n = i + 1
		}
	}
	return n
}

// fitsFillingCache asks whether one smooth curve explains both the warm-up and what followed. A cache of popular and
// rare keys grows as a power of the work, which is the slowest way to level off, and the warm-up's size gives the power.
func fitsFillingCache(bins []float64, warmUp int, spread float64) bool {
	power := math.Log(series.Sum(bins[:warmUp])/(series.Sum(bins)+1)) / math.Log(float64(warmUp)/binCount)
	var cache []float64
	for i := warmUp; i < binCount; i++ {
		cache = append(cache, binCount/power*(math.Pow(float64(i+1), power)-math.Pow(float64(i), power)))
	}
	expected, _ := laplaceTest(cache, spread)
	early, deviation := laplaceTest(bins[warmUp:], spread)
	return early > expected-zScore/2*deviation
}

// continuesFillingCache is for a history that began when much was already open. That may be the steep part of a cache's curve,
// and the rest slows too little to stand out from chance. So the two explanations are weighed against each other.
func (h *History) continuesFillingCache(warmUp float64, bins []float64, spread float64) bool {
	if float64(h.Preexisting) < h.MinCount {
		return false
	}
	earlier := float64(h.Preexisting) + warmUp
	began := math.Pow(earlier/(earlier+series.Sum(bins)), 1/slowestCache)
	var cache []float64
	for i := range bins {
		cache = append(cache, math.Pow(began+(1-began)*(float64(i)+0.5)/float64(len(bins)), slowestCache-1))
	}
	expected, _ := laplaceTest(cache, 1)
	early, deviation := laplaceTest(bins, spread)
	// This is the logarithm of the ratio of their likelihoods.
	return expected*(early-expected/2)/(deviation*deviation) > math.Log(cacheOdds)
}

// outsideTwoBursts is what is left without the two fullest stretches. Twice is not yet again and again.
func outsideTwoBursts(bins []float64) float64 {
	bins = slices.Clone(bins)
	for range 2 {
		i := slices.Index(bins, slices.Max(bins))
		clear(bins[max(0, i-1):min(len(bins), i+2)])
	}
	return series.Sum(bins)
}

// inLikeSteps is true if the outstanding ones came in three or more bursts of about one size, as from a repro that was repeated.
func (h *History) inLikeSteps(horizon int64) bool {
	times := slices.DeleteFunc(slices.Sorted(slices.Values(h.OpenTimes)), func(t int64) bool { return t > horizon })
	var gaps []float64
	for i := 1; i < len(times); i++ {
		gaps = append(gaps, float64(times[i]-times[i-1]+1))
	}
	longest := slices.Sorted(slices.Values(gaps))
	slices.Reverse(longest)
	for pauses := 2; pauses < min(len(times)/2, binCount); pauses++ {
		if longest[pauses-1] < pauseContrast*longest[pauses] {
			continue
		}
		sizes := []float64{1}
		for _, gap := range gaps {
			if gap >= longest[pauses-1] {
				sizes = append(sizes, 0)
			}
			sizes[len(sizes)-1]++
		}
		// The first may hold start-up as well.
		if later := sizes[1:]; slices.Min(sizes) > slices.Max(later)/2 {
			return true
		}
	}
	return false
}
