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
		return "all from a span of " + finding.Span(nanos)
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
	"; your code was not seen to receive them, so a library may be the one that drops them",
	"If your code receives the objects that own them, dispose those. Launch the program under leaktrace to find that line. Otherwise there is nothing for you to fix.",
}

var stopped = words{"; they came again and again, then stopped while the program worked on", "If they stopped when your repro did, they leak. A full cache looks the same, so record again and keep the repro running to the end."}

var reasons = map[judge.Rule]words{
	judge.OneStretch:      {"", repeatRepro},
	judge.Turnover:        {"", repeatRepro},
	judge.FewFinalized:    {", too few to matter", ""},
	judge.SomeFinalized:   {"; so few could be part of start-up", recordLonger},
	judge.TooFew:          {"; the count grows throughout, but these are too few to be sure", recordLonger},
	judge.Late:            {"; they came in one stretch near the end, as they would for a pool, a single repro or unfinished work", recordLonger},
	judge.Slowing:         {"; the count still grows, but ever more slowly, like that of a cache or a pool", recordLonger},
	judge.Stopped:         stopped,
	judge.AtShutdown:      {"; they piled up for as long as the program worked, and were released only at its end", "Release each one once it is no longer needed, unless all are needed until the end."},
	judge.LongLifetimes:   {"; those that were closed had lived long too, so these may still be in use", "Record for several times as long as one of them should live."},
	judge.Untracked:       {"; the trace cannot show whether the old ones stay or are replaced", recordLonger},
	judge.Widespread:      {"; much else grew at the same time, as when a job starts up or gathers its results", "Warm the program up, then repeat one action with a snapshot after each time: only a leak keeps growing."},
	judge.AmongMany:       {"; other parts of the heap grew in the same way, and by more", repeatRepro},
	judge.FixedArray:      {"; they fill an array that has not grown, so its size may be their limit", "Record until the array is full: a ring buffer or a cache then stops growing."},
	judge.Brief:           {"; the recording is too short to tell this from a warm-up", recordLonger},
	judge.HandleCache:     {"; this site did delete them, but Windows caches deleted objects, and other code may have reused them unseen", "Look for other code that makes objects of this type and does not delete them."},
	judge.Inherited:       {"", inheritedFix},
	judge.InheritedSocket: {"", inheritedFix},
	judge.LostCloses:      {"; their closes could be among the lost events", ""},
	judge.NotYetCollected: {"; no garbage collection was seen while they piled up, so their finalizers may yet close them", ""},
	judge.ReplacesOlder:   {"; older ones of their type were closed at the same pace, so these may only replace them", "Record for longer than one of them should live, or from the program's start."},
	judge.ClosesMissing:   {"; most disappeared without a logged close, and lost events do not explain that", "Record again."},
	judge.Backlog:         {"; some are released, but new ones come faster", "Look for a consumer that cannot keep up, or for a path that skips the removal. Limit their number."},
	judge.FirstSecond:     {"; they came in the first second of the process, which may keep them on purpose until it exits", "If it can run for longer, record that: a leak then keeps growing."},
	judge.StartedTogether: {"; they were all started together, as those of a pool are", recordLonger},
	judge.OneInterval:     {"; they grew between two snapshots only, as a cache that is filling would", recordLonger},
	judge.StartUp:         {"; they grew only early in the program's life, as when it loads its data", recordLonger},
	judge.Outliers:        {"; the others were closed promptly, and these have stayed open many times as long", "Look for an early return or an error path that skips the close, unless these are meant to stay open."},
	judge.Recurring:       stopped,
	judge.FilledUp:        {"", repeatRepro},
	judge.FirstUse:        {", but they came by many routes, as in the start-up of a library", repeatRepro},
	judge.InWindow:        {"; one window cannot tell a leak from first use", "Repeat the repro between two more marks: a leak shows up each time."},
	judge.LeftByLibrary:   leftByLibrary,
	judge.NoHandleInside:  leftByLibrary,
	judge.RuntimeOwned:    {"; the .NET runtime keeps these until their thread or lock is collected", nothingToFix},
	judge.Collected:       {"; they are dead, and the finalizer is working through them", nothingToFix},
	judge.PerThread:       {"; they belong to threads", nothingToFix},
	judge.RuntimeState:    {"; the runtime keeps them for tracing, reflection or pooling", nothingToFix},
	judge.SeparateStatics: {"; each has a static field of its own, and a program has only so many", nothingToFix},
	judge.BoundedCalls:    {"; the code gives them an expiry or a limit, which this recording may not have reached", "Record for longer than one of them should live."},
	judge.FewObjects:      {"; a few objects come and go in any program", recordLonger},
	judge.FrameworkWarmUp: {"; the framework's own objects do that as it warms up", recordLonger},
	judge.SpareLinks:      {"; the framework keeps spare list nodes, and these hold little memory", recordLonger},
	judge.GrowingArray:    {"; the array has grown too few times to be sure", ""},
	judge.OneShot:         {"; each fires once, and is then released", "Cancel or dispose each time-out when its work is done, or they pile up until they are due."},
}
