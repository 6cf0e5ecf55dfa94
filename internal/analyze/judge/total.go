package judge

// Total judges a whole process's count, of which only the levels are known. rise is 0 unless it needs attention.
func Total(spans []Span) (rise int64, r Ruling) {
	r = Judge(History{Spans: spans, LevelsOnly: true, Least: Some})
	// A total holds every site's first use, so a few more at one time mean nothing.
	if r.Verdict().NeedsAttention() {
		if rise = int64(r.Excess) - spans[0].Open; r.Growing || rise >= Many {
			return max(rise, 0), r
		}
	}
	return 0, r
}
