package judge

import "fmt"

// Rule is one row of the table of rules: a fact, and what it does to a verdict.
type Rule uint8

// The rules. Of two that give the same verdict, the earlier is the reason.
const (
	Released Rule = iota

	RuntimeOwned
	NoHandleInside
	FirstUse
	FilledUp
	Collected
	PerThread
	RuntimeState
	SeparateStatics
	FewObjects
	FrameworkWarmUp
	AmongMany

	LeftByLibrary
	FirstSecond
	HandleCache
	Inherited
	LostCloses
	NotYetCollected
	ReplacesOlder
	StartedTogether
	OneInterval
	StartUp
	SpareLinks
	Widespread
	Brief
	FixedArray
	FewArmed
	OneShot
	BoundedCalls
	EventsDisagree
	OnlyATotal

	Steady
	Backlog
	Subscriptions
	BlockedFinalizer
	Finalized

	TooFew
	Late
	Slowing
	Stopped
	Recurring
	AtShutdown
	LongLifetimes
	Untracked
	ClosesMissing
	SomeFinalized
	InheritedSocket
	TimerStateUnknown
	SlowFinalizer
	GrowingArray
	InWindow
	Outliers

	OneStretch
	Turnover
	FewFinalized

	ruleCount
)

type bound string

const (
	atLeast bound = "at least"
	atMost  bound = "at most"
)

// docs/rules.md prints this table, and TestEveryRuleDecidesACase shows that each row is needed.
var rules = [ruleCount]struct {
	name    string
	bound   bound
	verdict Verdict
	when    string
}{
	Released: {"released", atLeast, Balanced, "No other rule applies."},

	RuntimeOwned:    {"runtime-owned", atMost, Plateau, "The .NET runtime opened them for itself, and they did not pile up through a collection."},
	NoHandleInside:  {"no-handle-inside", atMost, Plateau, "A library leaves these wrappers to the finalizer, and they hold no descriptor."},
	FirstUse:        {"first-use", atMost, Plateau, "They came through many different callers, one or two from each, as when a library starts up."},
	FilledUp:        {"filled-up", atMost, Plateau, "They came early. The same work then went on for twice as long, and added none."},
	Collected:       {"collected", atMost, Plateau, "The objects are dead, and the finalizer is working through them."},
	PerThread:       {"per-thread", atMost, Plateau, "The objects belong to threads, and those are judged separately."},
	RuntimeState:    {"runtime-state", atMost, Plateau, "The objects are held by tracing, reflection or an array pool."},
	SeparateStatics: {"separate-statics", atMost, Plateau, "Each of the objects has a static field of its own, as cached lambdas do."},
	FewObjects:      {"few-objects", atMost, Plateau, "Too few objects came to matter. That is fewer than 32 of a framework type, or fewer than 8 that came in one burst or were the first of their kind."},
	FrameworkWarmUp: {"framework-warm-up", atMost, Plateau, "The framework's own objects grew briefly, or within a fixed array."},
	AmongMany:       {"among-many", atMost, Plateau, "Two other unclear parts of the heap hold more memory, and these objects do not grow steadily at a known line."},

	LeftByLibrary:   {"left-by-library", atMost, Unclear, "The finalizer closed them, but your code was not seen to receive them."},
	FirstSecond:     {"first-second", atMost, Unclear, "They look like start-up. Fewer than 8 came after the first second, fewer than 16 from any one stack, and fewer than 50 in all."},
	HandleCache:     {"handle-cache", atMost, Unclear, "The site did delete them, but GDI caches deleted objects, and other code can reuse them unseen."},
	Inherited:       {"inherited", atMost, Unclear, "They were closed here, and live on in a child that inherited them."},
	LostCloses:      {"lost-closes", atMost, Unclear, "Enough events were lost to hide the closes of half of them."},
	NotYetCollected: {"not-yet-collected", atMost, Unclear, "They belong to managed objects, and under a quarter of them have been through a collection."},
	ReplacesOlder:   {"replaces-older", atMost, Unclear, "Older ones of their type were closed at the same rate, at least in the last sixth of the work."},
	StartedTogether: {"started-together", atMost, Unclear, "The threads or timers started together, like a pool. All started in the first tenth of their running time, or within both 3 seconds and the first third."},
	OneInterval:     {"one-interval", atMost, Unclear, "The objects grew between two snapshots only."},
	StartUp:         {"start-up", atMost, Unclear, "The objects grew only in the first half of a launched program's life."},
	SpareLinks:      {"spare-links", atMost, Unclear, "They are the framework's own list nodes, and hold under 32 KiB."},
	Widespread:      {"widespread", atMost, Unclear, "Eight or more unrelated parts of the heap grew together."},
	Brief:           {"watched-briefly", atMost, Unclear, "The recording is too short to tell their growth from a warm-up."},
	FixedArray:      {"fixed-array", atMost, Unclear, "The objects fill an array whose size has not changed."},
	FewArmed:        {"few-armed", atMost, Unclear, "The timers seem to keep firing, but the heap has fewer than 4 of them armed."},
	OneShot:         {"one-shot-timers", atMost, Unclear, "The timers fire once, and are then released."},
	BoundedCalls:    {"bounded-calls", atMost, Unclear, "Wherever your code adds such objects, it gives them an expiry or a limit."},
	EventsDisagree:  {"events-disagree", atMost, Unclear, "The heap grew, but the opens and closes of the same things are better evidence, and show no leak."},
	OnlyATotal:      {"only-a-total", atMost, Unclear, "Only the total of the whole process is known to grow, and no other finding accounts for that."},

	Steady:           {"steady-growth", atLeast, Leak, "They keep coming, at a rate that holds after any warm-up."},
	Backlog:          {"backlog", atLeast, Leak, "The oldest are released, but new ones keep coming faster."},
	Subscriptions:    {"subscriptions-grow", atLeast, Leak, "Event subscriptions or timers grew in every snapshot, and those are never a cache."},
	BlockedFinalizer: {"blocked-finalizer", atLeast, Leak, "A finalizer did not return through 4 collections, or was seen waiting while its queue grew."},
	Finalized:        {"finalized", atLeast, Undisposed, "The finalizer closed too many of them to be start-up. At a line of your own code, that is 8 or more."},

	TooFew:            {"too-few", atLeast, Unclear, "They keep coming, but are fewer than the minimum count. At least half of that number have piled up."},
	Late:              {"late", atLeast, Unclear, "They came in one stretch, in the last quarter of the work."},
	Slowing:           {"slowing", atLeast, Unclear, "They keep coming, ever more slowly."},
	Stopped:           {"stopped", atLeast, Unclear, "They came again and again, and then stopped while the program worked on."},
	Recurring:         {"recurring", atLeast, Unclear, "They came steadily for at least a second, and then stopped."},
	AtShutdown:        {"released-at-shutdown", atLeast, Unclear, "They kept coming, and were all released at the end."},
	LongLifetimes:     {"long-lifetimes", atLeast, Unclear, "They keep coming, but those that were closed had lived for much of the trace."},
	Untracked:         {"untracked", atLeast, Unclear, "The count rose once or twice, and the trace cannot say whether the old ones stay."},
	ClosesMissing:     {"closes-missing", atLeast, Unclear, "Most disappeared without a logged close, and lost events do not explain that."},
	SomeFinalized:     {"some-finalized", atLeast, Unclear, "The finalizer closed at least half of the minimum count."},
	InheritedSocket:   {"inherited-socket", atLeast, Unclear, "A socket lives on in a child. One is enough to keep a port bound."},
	TimerStateUnknown: {"timer-state-unknown", atLeast, Unclear, "Timers keep being armed, and fire too seldom to show whether they were disposed."},
	SlowFinalizer:     {"slow-finalizer", atLeast, Unclear, "A finalizer did not return through 2 collections, or its queue grew while none ran."},
	GrowingArray:      {"growing-array", atLeast, Unclear, "One array was replaced by a larger one again and again, and gained 1 MiB."},
	InWindow:          {"left-in-window", atLeast, Unclear, "Your code left something open between --from and --to."},
	Outliers:          {"outliers", atLeast, Unclear, "One caller closes nearly all that it opens, but left some open ten times as long as any that it closed."},

	OneStretch:   {"one-stretch", atLeast, Plateau, "They came in one or two bursts, or ever more rarely."},
	Turnover:     {"turnover", atLeast, Plateau, "Many are always in use, and new ones take the place of old ones."},
	FewFinalized: {"few-finalized", atLeast, Plateau, "The finalizer closed a few."},
}

// Rules lists the whole table.
func Rules() (all []Rule) {
	for r := range ruleCount {
		all = append(all, r)
	}
	return all
}

// String is the rule's name, which is a finding's reason.
func (r Rule) String() string { return rules[r].name }

// Effect reads "at most unclear".
func (r Rule) Effect() string { return string(rules[r].bound) + " " + string(rules[r].verdict) }

// When says when the rule applies.
func (r Rule) When() string { return rules[r].when }

// Dismisses is true of a rule which says that growth is none of the program's doing, so that only --all shows it.
func (r Rule) Dismisses() bool {
	return rules[r].bound == atMost && rules[r].verdict == Plateau && r != FirstUse && r != FilledUp
}

// MarshalText implements encoding.TextMarshaler.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rule) UnmarshalText(name []byte) error {
	for *r = range ruleCount {
		if r.String() == string(name) {
			return nil
		}
	}
	return fmt.Errorf("there is no rule %q", name)
}
