package resource

import (
	"regexp"
	"slices"
	"strings"
)

// Bug is a kind of mistake in a .NET program, in the words of one who would make it.
type Bug struct {
	Kind *Kind
	// Sign matches a library function beneath the site. For objects it matches their shape and type, and holder, as in "event Page Action".
	Sign *regexp.Regexp
	// Owner matches the type that the program allocates, or else the function that it calls, on the line to change.
	// It is set if that may be another line than the one that opens the resource.
	Owner *regexp.Regexp
	// Thing names what is counted. In Fix, TYPE stands for the objects' type and HOLDER for what keeps them.
	Thing, Fix string
}

var re = regexp.MustCompile

// Bugs is the one table of advice by kind of bug. The first that fits is taken, and failing all the Kind's own Fix.
var Bugs = []Bug{
	{
		Handle, re(`^System\.Net\.Http\.`), re(`^System\.Net\.Http\.(HttpClient|HttpClientHandler|SocketsHttpHandler)$`),
		"HttpClients' connections", "Share one HttpClient between calls: each has connections of its own.",
	},
	{
		Handle, re(`^System\.Net\.Http\.`), re(`^System\.Net\.Http\.\w+\.(GetAsync|GetStreamAsync|Send|SendAsync)$`),
		"connections held by unread HttpResponseMessages", "Dispose the response, with `using`, which returns its connection to the pool.",
	},
	{
		Handle, re(`^System\.Net\.Sockets\..*Accept`), re(`^System\.Net\.Sockets\.(Socket|TcpListener)\.\w*Accept\w*$`),
		"accepted Sockets", "Dispose each accepted Socket or TcpClient when its conversation ends, on every path.",
	},
	{
		Handle, re(`^System\.Diagnostics\.Process\.Start`), re(`^System\.Diagnostics\.Process$`),
		"pipes and handles of child Processes", "Dispose the Process and each of its readers: Process.Dispose leaves open a stream that it has handed out.",
	},
	{
		Handle, re(`^System\.IO\.FileSystemWatcher\.`), re(`^System\.IO\.FileSystemWatcher$`),
		"FileSystemWatchers", "Dispose the FileSystemWatcher when its job ends, or share one between jobs.",
	},
	{
		Handle, re(`^System\.Net\.Sockets\.TcpClient\.`), re(`^System\.Net\.Sockets\.TcpClient$`),
		"TcpClients", "Dispose the TcpClient, with `using`, when its exchange is over.",
	},
	{
		Handle, re(`^System\.Threading\.Thread\.StartCore$`), nil,
		"handles of Threads that are kept", "Drop each Thread once it has ended: the runtime holds these handles until the Thread is collected.",
	},
	{Handle, re(`^System\.Threading\.Timer\.`), nil, "Timers", "Keep the Timer, and dispose it when its owner is done: one that is dropped stops at some later collection."},
	{Timer, re(`^System\.Timers\.Timer\.`), re(`^System\.Timers\.Timer$`), "", "Stop and dispose the Timer when its owner is done: a running timer is not collected."},
	{GDI, re(`^System\.Drawing\.`), nil, "", "Dispose the Font, Pen, Brush, Bitmap or Graphics made here, with `using`; a handle from GetHbitmap or ToHfont needs DeleteObject."},
	{User, re(`^System\.(Drawing|Windows\.Forms)\.`), nil, "", "Dispose the control, menu or Icon made here; a handle from GetHicon needs DestroyIcon."},
	{Thread, re(`^System\.Threading\.(Thread\.Start|Tasks\.)`), nil, "", "Let each thread end when its work is done: complete the queue that it waits on, as with CompleteAdding, or cancel it."},
	{Thread, re(`^(System|Microsoft)\.`), nil, "", "Dispose or stop the object that is made or started here: it runs a thread of its own."},
	{Assembly, re(`^System\.Xml\.Serialization\.`), nil, "generated assemblies", "Build the XmlSerializer once and reuse it: only its simplest constructors cache the assembly that they generate."},
	{Assembly, re(`^System\.Reflection\.Emit\.`), nil, "generated assemblies", "Generate the assembly once and reuse it, or make it collectible."},
	{Assembly, re(`^System\.`), nil, "", "Load the assembly once and reuse it, or load it into a collectible AssemblyLoadContext and unload that."},
	{Object, re(`^\w* Linked\w+CancellationTokenSource `), nil, "linked CancellationTokenSources", "Dispose the linked source when its work is done: until then it is registered on the tokens that it follows."},
	{Object, re(`^chain .* CallbackNode$`), nil, "", "Dispose the registration that Register returns when the work is done: until then the token keeps the callback."},
	{Object, re(`^event `), nil, "", "Unsubscribe with -= when each TYPE is done: an event keeps its subscribers alive for as long as its publisher lives."},
	{Object, re(`^timer `), nil, "", "Dispose each timer when its owner is done: an armed timer keeps its callback's target alive."},
	{Object, re(`^gchandle `), nil, "", "Call Free on the GCHandles that hold these."},
	{Object, re(`^(collection|buffer) `), nil, "", "Remove entries from the HOLDER when they are done with, or bound its size."},
	{Object, re(`^chain `), nil, "", "Unlink, or dispose, each HOLDER when it is done with."},
	{
		Object, re(`^finalizer `), nil, "objects queued behind a blocked finalizer",
		"Do not wait in the finalizer of TYPE: one thread runs every finalizer, so nothing else is released until it returns.",
	},
	{Object, re(``), nil, "", "Clear the reference when each TYPE is done with: `leaktrace heap roots` shows every path."},
}

// Ambiguous is true if another bug has the same sign, so that only an owner can tell them apart.
func (b *Bug) Ambiguous() bool {
	return slices.ContainsFunc(Bugs, func(other Bug) bool {
		return other.Kind == b.Kind && other.Fix != b.Fix && other.Sign.String() == b.Sign.String()
	})
}

// ObjectBug finds the bug that fits objects of a shape, a type and a holder.
func ObjectBug(shape, typeName, holder string) Bug {
	sign := shape + " " + typeName + " " + holder
	bug := Bugs[slices.IndexFunc(Bugs, func(b Bug) bool { return b.Kind == Object && b.Sign.MatchString(sign) })]
	bug.Fix = strings.NewReplacer("TYPE", typeName, "HOLDER", holder).Replace(bug.Fix)
	return bug
}
