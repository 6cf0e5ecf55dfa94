package diff

// The lines of a function that open one type are known only by their order. An edit that adds or removes such a line renumbers those below it.

const renumbered = "The two traces saw this function open this type on a different number of lines. Lines are matched by their order, so check whether this is the line that leaked before."

// leaks is true if a route left something in a finding that needs attention.
func (x *index) leaks(r route) bool {
	worst := x.byRoute[r].worst()
	return len(worst) > 0 && worst[0].Verdict.NeedsAttention()
}

// linesOf counts the lines of a route's function that were seen to open its type.
func (x *index) linesOf(r route) int { return x.lines[r.atLine(0)] }

// atLine is the same route through another line of its function.
func (r route) atLine(ordinal int) route {
	r.ordinal = ordinal
	return r
}

// mayHaveMoved is true if another line of a leak's function has begun to leak, which may be the same line under a new number.
func mayHaveMoved(was group, first, second *index) bool {
	for r := range was.routes() {
		for ordinal := range second.linesOf(r) {
			if line := r.atLine(ordinal); second.leaks(line) && !first.leaks(line) {
				return true
			}
		}
	}
	return false
}

// isRenumbered is true if a finding of the second trace lies in a function whose lines may have new numbers.
func isRenumbered(now group, first, second *index) bool {
	for r := range now.routes() {
		if before := first.linesOf(r); before > 0 && before != second.linesOf(r) {
			return true
		}
	}
	return false
}
