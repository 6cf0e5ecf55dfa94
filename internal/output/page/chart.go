package page

import (
	"slices"
	"time"

	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
)

// maxPoints is about one for each pixel of a chart.
const maxPoints = 1200

type chart struct {
	Time  []float64 `json:"time"`
	Value []int64   `json:"value"`
	Floor []int64   `json:"floor"`
	Peak  []int64   `json:"peak"`
	// Style is "dots" or "bars" if nothing is known of the time between the points.
	Style string `json:"style,omitempty"`
	// Limit is the most that the process may have, if that is known.
	Limit int64 `json:"limit,omitempty"`
}

func seconds(nanos int64) float64 { return float64(nanos) / float64(time.Second) }

// newChart merges neighbours down to maxPoints, keeping their extremes so that no spike is lost.
func newChart(points series.Series, limit int64) *chart {
	points = slices.DeleteFunc(slices.Clone(points), func(p series.Span) bool { return p.Basis == series.Assumed })
	if len(points) == 0 {
		return nil
	}
	s := &chart{Limit: limit, Style: map[series.Basis]string{series.Snapshot: "dots", series.Released: "bars"}[points[0].Basis]}
	for span := range slices.Chunk(points, (len(points)+maxPoints-1)/maxPoints) {
		merged := span[len(span)-1]
		for _, p := range span {
			merged.Floor, merged.Peak = min(merged.Floor, p.Floor), max(merged.Peak, p.Peak)
		}
		s.Time, s.Value = append(s.Time, seconds(merged.End)), append(s.Value, merged.Open)
		s.Floor, s.Peak = append(s.Floor, merged.Floor), append(s.Peak, merged.Peak)
	}
	return s
}

// within keeps the points of a report's window. A finding's curve has only what was opened there, so its next point is its count at the end.
func within(t finding.Trace, points series.Series, isFinding bool) (kept series.Series) {
	if t.Window == "" {
		return points
	}
	for _, p := range points {
		if p.End > t.ToNanos {
			if p.End = t.ToNanos; isFinding && p.Basis == series.Counted {
				kept = append(kept, p)
			}
			break
		} else if p.End >= t.FromNanos {
			kept = append(kept, p)
		}
	}
	return kept
}

// holdUntil continues a count that was kept from events, and so did not change after its last one.
func (s *chart) holdUntil(end float64) {
	if last := len(s.Time) - 1; s.Style == "" && s.Time[last] < end {
		value := s.Value[last]
		s.Time, s.Value, s.Floor, s.Peak = append(s.Time, end), append(s.Value, value), append(s.Floor, value), append(s.Peak, value)
	}
}
