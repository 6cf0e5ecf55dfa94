package explain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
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
)

var oneWindow = words{"; one window cannot tell a leak from first use", "Repeat the repro between two more marks: a leak shows up each time."}

var leftByLibrary = words{
	"; no line of yours is seen to get hold of them, so a library may leave them by itself",
	"If your code is handed their owners, as by an async call, dispose those; a launch can name the line. Otherwise there is nothing for you to fix.",
}

var keptByRuntime = words{"; the .NET runtime keeps these with each thread or lock, until that is collected", "There is nothing for you to fix."}

const noOwnFrame = "No frame of the program's own is on the stack; --own names more modules as yours."

var reasons = map[judge.Reason]words{
	judge.Once:          {", but they came at start-up or in one stretch, and the count stopped growing", repeatRepro},
	judge.Turnover:      {", but the count stopped growing, or only follows the load: new ones replace the old", repeatRepro},
	judge.SeldomDropped: {", too few to matter", ""},
	judge.OftenDropped:  {"; so few may be start-up", recordLonger},
	judge.TooFew:        {"; the count grows throughout, but these are too few to be sure", recordLonger},
	judge.Late:          {"; they came in one stretch near the end, as a pool, a single repro or work in flight would", recordLonger},
	judge.Slowing:       {"; the count still grows, but ever more slowly against the work, as a cache or a pool would", recordLonger},
	judge.Stopped:       {"; they came again and again, then stopped while the program worked on", "If they stopped when your repro did, they leak. A cache that has filled looks the same: record again with the repro running to the end."},
	judge.AtShutdown:    {"; they piled up for as long as the program worked, and were released only at its end", "Release each when it is done with, unless all are needed until the end."},
	judge.LongLives:     {"; those that were closed had lived long too, so these may still be in use", "Record for several times as long as one of them should live."},
	judge.Unfollowed:    {"; the trace cannot say whether the old ones stay, as they would not in a cache", recordLonger},
	judge.Widespread:    {"; much else grew at the same time, as when a job starts up or gathers its results", "Warm the program up, then repeat one action with a snapshot after each time: only a leak keeps growing."},
	judge.Bounded:       {"; they fill an array whose size has not changed, and which may bound them", "Record until the array is full: a ring buffer or a cache then stops growing."},
	judge.Brief:         {"; they were watched too briefly to tell from a warm-up", recordLonger},
	judge.MaybeOthers:   {"; this site deleted them into the handle cache, from which other code takes objects with no event", "Look for other code that makes objects of this type and does not delete them."},
	judge.MaybeMeant:    {"", "Unless the child is meant to have it, make the handle not inheritable (WSA_FLAG_NO_HANDLE_INHERIT for a socket), or start the child with a list of the handles that it needs."},
	judge.MaybeLost:     {"; lost events could be their closes", "Record again with less load, or narrow the recording with --types or --allocations."},
	judge.MaybeDropped:  {"; no garbage collection was seen while they piled up, so their finalizers may yet close them", "Record until a collection has run, or force one with `leaktrace snapshot`: if the count drops they are undisposed, and if not they leak."},
	judge.MaybeRenewed:  {"; older ones of their type went at the same pace, so these may only replace them", "Record for longer than one of them should live, or from the program's start."},
	judge.Unaccounted:   {"; most were gone with no close logged, which the reported loss does not explain", "Record again."},
	judge.Outpaced:      {"; some go, but more come", "Look for a consumer that cannot keep up, or a path that skips the removal; bound their number."},
}

func (it *item) evidence() string {
	c, of := it.cluster, " of "+count(it.Opened)
	switch {
	case it.main.Attribution == table.LeftInChild:
		return count(c.Outstanding) + " were closed here, but live on in a child that inherited them"
	case c.Finalized > 0 && (c.Dropped() || it.main.Objects):
		return it.finalizerEvidence()
	case it.main.Objects:
		return "none" + of + " was left to the finalizer"
	case c.Outstanding == 0 && it.Verdict == finding.Balanced:
		return "none" + of + " left"
	case c.Outstanding == 0:
		return "up to " + count(it.Peak) + of + " were open at once"
	case it.Verdict == finding.Balanced:
		return count(c.Outstanding) + of + " in flight at the end"
	}
	text := count(c.Outstanding) + of + " " + resource.Named(it.Resource).Kept
	switch overdue := int64(c.Excess); {
	case it.process.Window != nil:
		text += ", of those opened " + it.process.Window.Label
	case it.Verdict == finding.Plateau:
	case c.Overdue && overdue*5 < c.Outstanding*4:
		text += fmt.Sprintf("; %s of them, %s, have far outlived those that were closed, and the rest may be in use", count(overdue), pace(overdue, c.Horizon-c.First))
	case it.process.Exited && c.Growing:
		text += ", " + pace(c.Outstanding, c.Last-c.First) + ", up to the exit"
	default:
		text += ", " + pace(c.Outstanding, c.Last-c.First)
	}
	if c.Finalized > 0 {
		text += "; the finalizer closed " + count(c.Finalized)
	}
	return text
}

func (it *item) finalizerEvidence() string {
	text := "the finalizer closed " + count(it.Finalized)
	if !it.main.Objects || it.main.Calls != nil {
		text += " of " + count(it.Opened)
	}
	if gcs := len(it.releasedByGC()); gcs > 0 {
		text += " after " + plural(int64(gcs), "collection")
	}
	if it.Verdict == finding.Undisposed {
		text += fmt.Sprintf("; up to %s were open at once", count(it.Peak))
	}
	if it.Outstanding > 0 {
		text += fmt.Sprintf(", and %s still wait for one", count(it.Outstanding))
	}
	return text
}

// advise leads with the next step where the verdict is in doubt, but still names the fix of a bug that it knows.
func (it *item) advise() {
	it.Advice = cmp.Or(it.words.next, it.advice())
	if it.words.next != "" && it.bug != nil {
		it.Advice += " If they leak: " + it.bug.Fix
	}
}

func (it *item) advice() string {
	kind, where := resource.Named(it.Resource), "here"
	if it.Caller != "" {
		where = "in " + it.Caller
	}
	switch dropped := it.cluster.Dropped(); {
	case it.Verdict == finding.Balanced:
		return ""
	case it.bug != nil:
		return it.bug.Fix
	case it.owner != "" && !dropped && it.RootPath != nil:
		return fmt.Sprintf("Remove the %s made %s from what holds it, and dispose it, when it is done with.", it.owner, where)
	case it.owner != "":
		return fmt.Sprintf("Dispose the %s made %s, with `using` or in its owner's Dispose.", it.owner, where)
	case dropped && !it.process.Managed:
		return fmt.Sprintf("Close what is opened %s on every path, as with `defer`, and do not leave it to the collector.", where)
	case it.main.Attribution == table.FromListing && it.process.Sees(kind):
		return "Look at code that receives descriptors over a Unix socket, or opens them through io_uring, an ioctl or clone3."
	case it.main.Attribution == table.FromListing:
		return "Record with the rights that `leaktrace doctor` names, to learn the call site."
	case dropped && it.Site == "":
		return "Dispose these objects. To learn where they are made, launch the program with `leaktrace record -- COMMAND`."
	case dropped:
		return fmt.Sprintf("Dispose the object made %s, with `using` or in its owner's Dispose.", where)
	case it.Site == "" && it.process.Sights[it.Resource].Stacks == table.WholeStacks && kind.Finalizable:
		return "Others in this process do have stacks. Fix any site that leaks this type, then record again."
	case it.Site == "":
		return kind.FixUnplaced
	case it.main.Calls.Owner.Process != it.ProcessKey:
		return fmt.Sprintf("Have %s close each one that it is given, or stop sending them.", it.process)
	}
	text := strings.Replace(kind.Fix, "WHERE", where, 1)
	if it.Caller != "" {
		return text + fmt.Sprintf(" The other callers of %s release theirs.", it.Site)
	} else if it.Outstanding*2 < it.Opened {
		return text + " Most are released, so look for an early return or an error path that skips that."
	}
	return text
}

// caveats state what a finding had to do without.
func (f *Facts) caveats(it *item) (caveats []string) {
	add := func(applies bool, format string, args ...any) {
		if applies {
			caveats = append(caveats, fmt.Sprintf(format, args...))
		}
	}
	p, c, g := it.process, it.cluster, it.main
	if g.Calls != nil {
		add(g.Calls.Owner.Process != it.ProcessKey, "Put there by %s, whose stack this is.", f.Process(g.Calls.Owner))
		add(g.Calls.Borrowed, "The stack's user half was logged for a later event on the same thread.")
	}
	add(it.Inferred, "The site is inferred: it is where the target (%s) was allocated.", g.TargetType)
	add(g.Attribution == table.FromListing, "Only /proc showed these, and no recorded system call, so they have no call site.")
	add(g.Calls == nil && g.Attribution != table.FromListing, "No stack was recorded for these, so there is no call site.")
	add(len(g.Path) > 0 && !g.Path[0].Own, "%s", noOwnFrame)
	add(g.Unnamed && !p.ManagedOnly(), "Some managed frames have no name, so the true site may be further in.")
	if p.Lost > 0 && c.Outstanding > 0 {
		add(c.Confirmed < c.Outstanding, "Events were lost, and up to %s of these may be lost closes.", count(min(p.Lost, c.Outstanding-c.Confirmed)))
		add(c.Confirmed == c.Outstanding, "Events were lost, but the system still listed every one of these as open.")
	}
	add(c.AfterCut > 0, "%s of these were opened after part of the file was cut off, and their closes may be in that part.", count(c.AfterCut))
	add(c.Disproved > 0, "%s more were closed without a logged event, and are not counted.", count(c.Disproved))
	owned := g.Managed && resource.Named(it.Resource).Finalizable
	add(it.Verdict == finding.Leak && owned && p.Outlived(c, site.OldestGeneration) == 0,
		"They outlived young collections, but no full one ran: `leaktrace snapshot` forces one.")
	add(it.Verdict == finding.Undisposed && c.Growing && p.Outlived(c, 0) >= judge.Some,
		"Some have outlived a collection, and may be a leak: if `leaktrace snapshot`, which forces a full one, leaves them open, they are.")
	return caveats
}

// each renders parts as a share of n, as in "4 Event + 1 Thread".
func each(parts []finding.Part, n int64) string {
	var terms []string
	for _, part := range parts {
		if part.Resource == resource.Handle.Name {
			terms = append(terms, fmt.Sprintf("%d %s", (part.Count+n/2)/n, part.Type))
		}
	}
	if len(terms) == 0 {
		return ""
	}
	return ", with " + strings.Join(terms, " + ") + " each"
}
