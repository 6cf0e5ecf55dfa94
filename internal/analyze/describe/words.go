package describe

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
)

func count(n int64) string { return humanize.Comma(n) }

func plural(n int64, noun string) string { return english.Plural(int(n), noun, "") }

// pace says how fast n things came over a time, in the unit that gives a readable number.
func pace(n, nanos int64) string {
	if d := time.Duration(nanos); d < 5*time.Second || n < 2 {
		return "within " + finding.Span(nanos)
	}
	perSecond := float64(n-1) / time.Duration(nanos).Seconds()
	switch {
	case perSecond >= 2:
		return fmt.Sprintf("about %s a second", count(int64(perSecond+0.5)))
	case perSecond*60 >= 2:
		return fmt.Sprintf("about %.0f a minute", perSecond*60)
	}
	return fmt.Sprintf("about %.0f an hour", max(1, perSecond*3600))
}

// words explain a reason where the counts do not speak for themselves. Without a next step, the resource's own advice stands.
type words struct{ because, next string }

const (
	recordLonger = "Record for longer, and repeat the repro several times."
	repeatRepro  = "If the repro ran only once, repeat it several times in one recording: a leak then keeps growing."
	nothingToFix = "There is nothing for you to fix."
	inheritedFix = "Unless the child is meant to have it, make the handle not inheritable (WSA_FLAG_NO_HANDLE_INHERIT for a socket), or start the child with a list of the handles that it needs."
)

var leftByLibrary = words{
	"; no line of yours is seen to get hold of them, so a library may leave them by itself",
	"If your code is handed their owners, as by an async call, dispose those; a launch can name the line. Otherwise there is nothing for you to fix.",
}

var stopped = words{"; they came again and again, then stopped while the program worked on", "If they stopped when your repro did, they leak. A cache that has filled looks the same: record again with the repro running to the end."}

var reasons = map[judge.Rule]words{
	judge.OneStretch:      {", but they came at start-up or in one stretch, and the count stopped growing", repeatRepro},
	judge.Turnover:        {", but the count stopped growing, or only follows the load: new ones replace the old", repeatRepro},
	judge.FewFinalized:    {", too few to matter", ""},
	judge.SomeFinalized:   {"; so few may be start-up", recordLonger},
	judge.TooFew:          {"; the count grows throughout, but these are too few to be sure", recordLonger},
	judge.Late:            {"; they came in one stretch near the end, as a pool, a single repro or work in flight would", recordLonger},
	judge.Slowing:         {"; the count still grows, but ever more slowly against the work, as a cache or a pool would", recordLonger},
	judge.Stopped:         stopped,
	judge.AtShutdown:      {"; they piled up for as long as the program worked, and were released only at its end", "Release each when it is done with, unless all are needed until the end."},
	judge.LongLifetimes:   {"; those that were closed had lived long too, so these may still be in use", "Record for several times as long as one of them should live."},
	judge.Untracked:       {"; the trace cannot say whether the old ones stay, as they would not in a cache", recordLonger},
	judge.Widespread:      {"; much else grew at the same time, as when a job starts up or gathers its results", "Warm the program up, then repeat one action with a snapshot after each time: only a leak keeps growing."},
	judge.AmongMany:       {"; other parts of the heap grew in the same way, and by more", repeatRepro},
	judge.FixedArray:      {"; they fill an array whose size has not changed, and which may bound them", "Record until the array is full: a ring buffer or a cache then stops growing."},
	judge.Brief:           {"; they were watched too briefly to tell from a warm-up", recordLonger},
	judge.HandleCache:     {"; this site deleted them into the handle cache, from which other code takes objects with no event", "Look for other code that makes objects of this type and does not delete them."},
	judge.Inherited:       {"", inheritedFix},
	judge.InheritedSocket: {"", inheritedFix},
	judge.LostCloses:      {"; lost events could be their closes", ""},
	judge.NotYetCollected: {"; no garbage collection was seen while they piled up, so their finalizers may yet close them", ""},
	judge.ReplacesOlder:   {"; older ones of their type went at the same pace, so these may only replace them", "Record for longer than one of them should live, or from the program's start."},
	judge.ClosesMissing:   {"; most were gone with no close logged, which the reported loss does not explain", "Record again."},
	judge.Backlog:         {"; some go, but more come", "Look for a consumer that cannot keep up, or a path that skips the removal; bound their number."},
	judge.FirstSecond:     {"; they came in the first second of the process, which may keep them on purpose until it exits", "If it can run for longer, record that: a leak then keeps growing."},
	judge.StartedTogether: {"; they were all started together, as those of a pool are", recordLonger},
	judge.OneInterval:     {"; they grew between two snapshots only, as a cache that is filling would", recordLonger},
	judge.StartUp:         {"; they grew only early in the program's life, as when it loads its data", recordLonger},
	judge.Outliers:        {"; the others were closed promptly, and these have stayed open many times as long", "Look for an early return or an error path that skips the close, unless these are meant to stay open."},
	judge.Recurring:       stopped,
	judge.FilledUp:        {", but they came at start-up, and the count stopped growing while the same work went on", repeatRepro},
	judge.FirstUse:        {", but they came by many routes, as in the start-up of a library", repeatRepro},
	judge.InWindow:        {"; one window cannot tell a leak from first use", "Repeat the repro between two more marks: a leak shows up each time."},
	judge.LeftByLibrary:   leftByLibrary,
	judge.NoHandleInside:  leftByLibrary,
	judge.RuntimeOwned:    {"; the .NET runtime keeps these with each thread or lock, until that is collected", nothingToFix},
	judge.Collected:       {"; they are dead, and the finalizer is working through them", nothingToFix},
	judge.PerThread:       {"; they belong to threads", nothingToFix},
	judge.RuntimeState:    {"; the runtime keeps them for tracing, reflection or pooling", nothingToFix},
	judge.SeparateStatics: {"; each has a static field of its own, and a program has only so many", nothingToFix},
	judge.BoundedCalls:    {"; the code bounds them, as with an expiry, which may be further off than this recording", "Record for longer than one of them should live."},
	judge.FewObjects:      {"; so few come and go in any program", recordLonger},
	judge.FrameworkWarmUp: {"; the framework's own objects do that as it warms up", recordLonger},
	judge.SpareLinks:      {"; the framework keeps spare links, and these hold little", recordLonger},
	judge.GrowingArray:    {"; an array doubles too seldom to be sure", ""},
	judge.OneShot:         {"; each fires once, and goes then", "Cancel or dispose each time-out when its work is done, or they pile up until they are due."},
}
