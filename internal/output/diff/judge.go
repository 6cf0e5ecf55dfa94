package diff

import (
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
)

// What the second trace must show before a finding is called fixed.
const (
	// minCoverage is the share of the old leak whose routes must have run again.
	minCoverage = 0.9
	// minExpected is how many the old code would have left. A leak at the old rate
	// leaves none of an expected 5 less than once in a hundred runs.
	minExpected = 5
	// maxLeft is the share of that number which may still be open, as work in flight.
	maxLeft = 0.1
)

// What the second trace must show before a finding is called worse.
const (
	// minRise is the factor for the share that is left, and minGrowth that for the count where the share is the same.
	minRise, minGrowth = 1.25, 2
	// minDeviations keeps chance from failing a gate more than once in a hundred runs.
	minDeviations = 2.5
)

// judgePresent judges a finding of the second trace.
func judgePresent(first, second *index, now group) Change {
	change := Change{Status: New, Before: first.counterparts(now).side(), After: now.side()}
	switch before, after := change.Before, change.After; {
	case before == nil:
		change.Reason = "The first trace does not have this site."
	case after.Verdict.Severity() > before.Verdict.Severity():
		change.Reason = fmt.Sprintf("Its verdict went from %s to %s.", before.Verdict, after.Verdict)
	case after.Verdict == finding.Unclear && before.Verdict != finding.Unclear:
		change.Status, change.Reason = Unverified, "The second trace cannot judge this site. `leaktrace report` on it says what to record next."
	case after.Verdict != before.Verdict:
		change.Status, change.Reason = Unchanged, "They no longer pile up, but they are still left to the finalizer."
	default:
		change.Status, change.Reason = compareAmounts(before, after, first.trace, second.trace)
	}
	if isRenumbered(now, first, second) {
		change.Caveats = []string{renumbered}
	}
	return change
}

// compareAmounts looks first at the share that is left. Where that is the same, each process must leave more both in all and in each second,
// since a longer run or a faster machine raises only one of the two.
func compareAmounts(before, after *Side, first, second finding.Trace) (Status, string) {
	was, now := float64(before.left()), float64(after.left())
	atOldShare := was * float64(max(after.Opened, after.left())) / float64(max(before.Opened, before.left(), 1))
	atOldCount := was * float64(after.Instances) / float64(before.Instances)
	atOldPace := atOldCount * max(1, float64(second.DurationNanos)/float64(max(first.DurationNanos, 1)))
	switch {
	case was == 0:
	case clearlyAbove(now, atOldShare, was):
		return Worse, fmt.Sprintf("It left %s of %s behind, where the old code would have left about %s.",
			humanize.Comma(after.left()), humanize.Comma(after.Opened), humanize.Comma(int64(atOldShare+0.5)))
	case now >= minGrowth*atOldPace && clearlyAbove(now, atOldPace, was):
		return Worse, fmt.Sprintf("It left %s behind in %s. Before, it left %s in %s.",
			humanize.Comma(after.left()), finding.Span(second.DurationNanos), humanize.Comma(before.left()), finding.Span(first.DurationNanos))
	}
	return Unchanged, "Both traces give it the same verdict."
}

// clearlyAbove allows for chance in both counts. The expected one was scaled from a count of basis.
func clearlyAbove(count, expected, basis float64) bool {
	deviation := math.Sqrt(count + expected*expected/basis)
	return count >= minRise*expected && count-expected >= minDeviations*deviation
}

func (s *Side) left() int64 { return s.Outstanding + s.Finalized }

// judgeAbsent judges a finding of the first trace, unless the second has it too.
func judgeAbsent(first, second *index, was group) (change Change, absent bool) {
	now := second.counterparts(was)
	change = Change{Status: Unverified, Before: was.side(), After: now.side()}
	switch {
	case change.After != nil && change.After.Verdict.NeedsAttention():
		return Change{}, false
	case !second.trace.Judgeable:
		change.Reason = "The second trace lacks the events that could show it."
	case second.trace.LostEvents > 0:
		change.Reason = fmt.Sprintf("The second trace lost %s events, which could hide it. Record again.", humanize.Comma(second.trace.LostEvents))
	case !second.trace.Complete:
		change.Reason = "The second trace is incomplete, which could hide it. Record again."
	case second.unplaced(was[0]):
		change.Reason = "The second trace has a finding of this type without a site, which may be this one. Record both the same way."
	case mayHaveMoved(was, first, second):
		change.Reason = "Another line of this function now leaks the same type. That may be this leak, if an edit changed the order of the function's opens."
	case change.After == nil && was[0].Resource == resource.Object.Name:
		change.Reason = "The second trace does not show these objects being made and then collected. " +
			"That takes two heap snapshots, and a repro that makes them."
	case change.After == nil:
		change.Reason = "The second trace has nothing from this site: it did not run, was not recorded, or was removed or renamed."
	case slices.ContainsFunc(now, func(f *finding.Finding) bool { return f.ReleaseUnseen }):
		change.Reason = "The second trace cannot tell those that were released from those that are kept. Record it with heap snapshots."
	case change.Before.Verdict == finding.Unclear:
		change.Reason = "The first trace could not tell whether it leaked, so there is no fix to prove."
	default:
		change.Status, change.Reason = weigh(was.routes(), now.routes())
		if change.Status != Fixed && change.After.Verdict == finding.Plateau {
			change.Reason += " A plateau can be a bounded cache, or a leak whose repro ran only once."
		}
	}
	return change, true
}

// weigh sets what the routes that leaked leave now against what they would have left at their old rates.
func weigh(before, after map[route]usage) (Status, string) {
	var leaked, covered int64
	var again usage
	var expected float64
	for r, was := range before {
		leaked += was.left
		if now := after[r]; was.left > 0 && now.opened > 0 {
			covered += was.left
			again = usage{again.opened + now.opened, again.left + now.left}
			expected += float64(now.opened*was.left) / float64(max(was.opened, was.left))
		}
	}
	opened, left := humanize.Comma(again.opened), humanize.Comma(again.left)
	would := humanize.Comma(int64(expected + 0.5))
	switch {
	case covered == 0:
		return Unverified, "The site ran again, but not through the callers that leaked."
	case float64(covered) < minCoverage*float64(leaked):
		return Unverified, fmt.Sprintf("The callers that ran again account for only %d%% of what was left before.", 100*covered/leaked)
	case expected < minExpected:
		return Unverified, fmt.Sprintf("It opened only %s, too few to show a leak at the old rate. Run the repro for longer.", opened)
	case float64(again.left) > maxLeft*expected:
		return Unverified, fmt.Sprintf("It still left %s of %s behind, where the old code would have left about %s. Run the repro for longer.", left, opened, would)
	}
	return Fixed, fmt.Sprintf("It ran again and left %s of %s behind, where the old code would have left about %s.", left, opened, would)
}
