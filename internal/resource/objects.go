package resource

import (
	"slices"
	"strings"
)

// ObjectSign is the text that the Sign of a bug with objects is matched against. It has their shape, whether the program's own code
// holds them, their holder, and the types from what piles up down to the objects: "event own Feed | Action > Session".
func ObjectSign(shape string, ownHolder bool, holder string, types []string) string {
	whose := "framework"
	if ownHolder {
		whose = "own"
	}
	return shape + " " + whose + " " + holder + " | " + strings.Join(types, " > ")
}

// ObjectBug finds the bug that fits a sign.
func ObjectBug(sign string) *Bug {
	return &Bugs[slices.IndexFunc(Bugs, func(b Bug) bool { return b.Kind == Object && b.Sign.MatchString(sign) })]
}

// objectBugs has the framework's holders first, and then a row for each shape.
var objectBugs = []Bug{
	{
		Kind: Object, Sign: re(`^finalizer `), Thing: "objects queued behind a blocked finalizer",
		Fix: "Do not wait in the finalizer of TYPE: one thread runs every finalizer, so nothing else is released until it returns.",
	},
	{
		Kind: Object, Sign: re(`^recursion `), Thing: "calls of TYPE that never ended",
		Fix: "Repeat the work in a loop: a method that awaits itself keeps every earlier call, and its locals, until the last one ends.",
	},
	{
		Kind: Object, Sign: re(`^async `), Thing: "calls of TYPE that never ended",
		Fix: "Make what the method awaits complete on every path, or give the wait a time-out or a token, as with WaitAsync.",
	},
	{
		Kind: Object, Sign: re(` ServiceProviderEngineScope \| List<object>`), DespiteDispose: true,
		Owner: re(`\.(GetService|GetRequiredService|GetServices|GetKeyedService|GetRequiredKeyedService)$`),
		Fix:   "Resolve TYPE from a scope, made with CreateScope, and dispose the scope. A provider keeps every disposable service that it made until it is disposed itself, and the root one never is.",
	},
	{
		Kind: Object, Sign: re(`\| ConcurrentDictionary<\w+, CacheEntry>`), DespiteDispose: true,
		Owner:   re(`^Microsoft\.Extensions\.Caching\.Memory\.\w+\.(Set|GetOrCreate|GetOrCreateAsync|CreateEntry)$`),
		Bounded: re(`Caching\.Memory\..*(\.Set\[.*, System\.(TimeSpan|DateTimeOffset)\)$|\.(set_|Set)(\w+Expiration\w*|Size)\()`),
		Fix:     "Give each entry of the MemoryCache an expiry, or give the cache a SizeLimit and each entry a Size: it evicts nothing by itself.",
	},
	{
		Kind: Object, Sign: re(`\| List<Meter>`), Owner: re(`^System\.Diagnostics\.Metrics\.Meter$`),
		Fix: "Make the Meter once, or get it from IMeterFactory: the runtime keeps every Meter until it is disposed.",
	},
	{
		Kind: Object, Sign: re(` Meter \| .*Instrument>`), Owner: re(`^System\.Diagnostics\.Metrics\.Meter\.Create\w+$`),
		Fix: "Create each instrument once, and put what varies in its tags: a Meter keeps all its instruments.",
	},
	{
		Kind: Object, Sign: re(` framework .*\| (ConcurrentDictionary<string, \w*Logger>|EventSourceLogger)`), Thing: "logger categories",
		Owner: re(`^Microsoft\.Extensions\.Logging\.I?LoggerFactory\.CreateLogger$`), Bounded: re(`\.CreateLogger\([^,]*, "\)`),
		Fix: "Use a fixed name for the category, and put what varies in a scope or in the message: the factory keeps a logger for each name for good.",
	},
	{
		Kind: Object, Sign: re(`^chain .*\| Activity( |$)`), Owner: re(`^System\.Diagnostics\.(Activity\.Start|ActivitySource\.StartActivity)$`),
		Fix: "Stop or dispose each Activity, with `using`: one that stays current becomes the parent of the next, which keeps it.",
	},
	{
		Kind: Object, Sign: re(`\| .*RegisteredWaitHandle`), Owner: re(`^System\.Threading\.ThreadPool\.(Unsafe)?RegisterWaitForSingleObject$`),
		Fix: "Keep the RegisteredWaitHandle, and call Unregister on it when the work ends: until then the thread pool keeps the callback and its state.",
	},
	{
		Kind: Object, Sign: re(`\| .*ChangeTokenRegistration`), Owner: re(`^Microsoft\.Extensions\.(Primitives\.ChangeToken|Options\.\w+)\.OnChange$`),
		Fix: "Dispose what OnChange returns when its owner is done: until then the change token keeps the callback.",
	},
	{
		Kind: Object, Sign: re(`^event framework OptionsMonitor<`), Owner: re(`^Microsoft\.Extensions\.Options\.\w+\.OnChange$`),
		Fix: "Dispose what OnChange returns when its owner is done: until then the options monitor keeps the callback.",
	},
	{
		Kind: Object, Sign: re(`(\||>) JsonSerializerOptions$`), Owner: re(`^System\.Text\.Json\.JsonSerializerOptions$`),
		Fix: "Make the JsonSerializerOptions once, keep them in a static field, and share them: each set has a cache of its own.",
	},
	{
		Kind: Object, Sign: re(`\| .*LinkedSlot<ConcurrentBag\.`), Owner: re(`^System\.Collections\.Concurrent\.ConcurrentBag\.Add$`),
		Fix: "Clear the ConcurrentBag once it is no longer needed, or use a ConcurrentQueue. Each thread keeps what it added, and so the bag too if an item refers back to it.",
	},
	{
		Kind: Object, Sign: re(`\| .*Linked\w+CancellationTokenSource$`), Thing: "linked CancellationTokenSources",
		Owner: re(`^System\.Threading\.CancellationTokenSource\.CreateLinkedTokenSource$`),
		Fix:   "Dispose the linked source when its work is done: until then it is registered on the tokens that it follows.",
	},
	{
		Kind: Object, Sign: re(`\| CallbackNode > DelayPromiseWithCancellation`), Thing: "unfinished Task.Delay calls",
		Owner: re(`^System\.Threading\.Tasks\.Task\.Delay$`), Bounded: re(`\.Task\.Delay\([^-]`),
		Fix: "Use task.WaitAsync(token), or cancel the delay when the other task wins: a delay stays registered on its token until it ends.",
	},
	{
		Kind: Object, Sign: re(`^chain .*\| CallbackNode`), Owner: re(`^System\.Threading\.CancellationToken\.(Unsafe)?Register$`),
		Fix: "Dispose the registration that Register returns when the work is done: until then the token keeps the callback.",
	},
	{Kind: Object, Sign: re(`^collection own .*Unbounded\w*Channel<`), Fix: "Read from HOLDER as fast as it is written, or make it with Channel.CreateBounded."},
	{Kind: Object, Sign: re(`^event `), Fix: "Unsubscribe with -= when each TYPE is done: an event keeps its subscribers alive for as long as its publisher lives."},
	{Kind: Object, Sign: re(`^timer `), Fix: "Dispose each timer when its owner is done: an armed timer keeps its callback's target alive."},
	{Kind: Object, Sign: re(`^gchandle `), Fix: "Call Free on the GCHandles that hold these."},
	{Kind: Object, Sign: re(`^(collection|buffer) own `), Fix: "Remove entries from HOLDER once they are no longer needed, or limit its size."},
	{Kind: Object, Sign: re(`^chain own `), Fix: "Unlink each TYPE once it is no longer needed."},
	{Kind: Object, Sign: re(`^\w* own `), Fix: "Clear the reference once each TYPE is no longer needed: `leaktrace heap roots` shows every path."},
	{
		Kind: Object, Sign: re(``),
		Fix: "The framework keeps these for a call of yours. Undo that call when the work is done, by disposing, unregistering or removing, or make it once and reuse the result.",
	},
}

// NativeAllocator matches the calls with which a .NET program takes memory outside the managed heap.
var NativeAllocator = re(`^System\.Runtime\.InteropServices\.(Marshal\.(Alloc(HGlobal|CoTaskMem)|StringTo\w+)|NativeMemory\.\w*Alloc\w*)$`)
