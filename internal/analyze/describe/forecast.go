package describe

import (
	"fmt"
	"math"
	"time"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
)

// limitOf is a limit that some of a process's leaks use up together. Its name is a kind's, or resource.InotifyQuota.
type limitOf struct {
	process *detect.Process
	name    string
}

// perSecond is the rate of a leak that counts towards a limit, or 0.
func (d Decided) perSecond() float64 {
	c := d.Cause.Cluster
	if c == nil || c.Verdict() != finding.Leak || d.Verdict() != finding.Leak || c.Outstanding < 2 || d.Process.ShortLived() {
		return 0
	}
	return float64(c.Outstanding-1) / time.Duration(max(1, c.Last-c.First)).Seconds()
}

// perHour is 0 where the count does not pile up, or the time that it took is unknown.
func (w *writer) perHour() float64 {
	piles := w.f.Verdict == finding.Leak || w.f.Verdict == finding.Unclear
	if !piles || w.f.InBytes() || w.p.ShortLived() || w.p.Dumped() {
		return 0
	}
	var rise, nanos int64
	switch c := w.counted; {
	case c.Cluster != nil:
		rise, nanos = w.f.Outstanding-1, c.Cluster.Last-c.Cluster.First
	case c.Growth != nil && c.Growth.Shape != detect.Buffer:
		rise, nanos = c.Growth.Counts.Rise(), c.Growth.Counts.Last().End-c.Growth.Counts[0].End
	case c.Total != nil && len(c.Total.Counts) > 0:
		rise, nanos = w.f.Outstanding, c.Total.Counts.Last().End-c.Total.Counts[0].End
	}
	if rise <= 0 || nanos <= 0 {
		return 0
	}
	return math.Round(100*float64(rise)/time.Duration(nanos).Hours()) / 100
}

func ratesOf(decided []Decided) map[limitOf]float64 {
	rates := map[limitOf]float64{}
	for _, d := range decided {
		rates[limitOf{d.Process, d.Cause.Kind.Name}] += d.perSecond()
		if d.Cause.Type == resource.InotifyType {
			rates[limitOf{d.Process, resource.InotifyQuota}] += d.perSecond()
		}
	}
	return rates
}

// forecast says how long the process has left until the first limit that this leak counts towards.
func (w *writer) forecast(rates map[limitOf]float64, own float64) {
	consider := func(name string, open, limit int64, reached bool) {
		rate := rates[limitOf{w.p, name}]
		if left := float64(max(0, limit-open)) / rate; limit > 0 && (w.f.SecondsToLimit == nil || left < *w.f.SecondsToLimit) {
			w.f.Limit, w.f.LimitOf, w.f.SecondsToLimit = limit, name, &left
			w.sharesLimit, w.atLimit = rate > own, reached
		}
	}
	open, limit := w.p.Usage(w.Kind)
	consider(w.Kind.Name, open, limit, w.p.AtLimit(w.Kind))
	if w.Type == resource.InotifyType {
		open, limit = w.p.InotifyUsage()
		consider(resource.InotifyQuota, open, limit, open >= limit)
	}
}

func (w *writer) forecastText() string {
	if w.f.SecondsToLimit == nil {
		return ""
	}
	limit := count(w.f.Limit)
	left := finding.Span(int64(min(*w.f.SecondsToLimit*float64(time.Second), math.MaxInt64/2)))
	// The user's other processes, whose share is not known, use up the same limit.
	if w.f.LimitOf == resource.InotifyQuota {
		limit, left = limit+" inotify instances for each user", "at most "+left
	}
	switch {
	case w.atLimit:
		return "; the process is at its limit of " + limit
	case w.sharesLimit:
		return fmt.Sprintf("; with the other leaks here, the limit of %s is %s away", limit, left)
	}
	return fmt.Sprintf("; at that rate the limit of %s is %s away", limit, left)
}
