package resource

import (
	"regexp"
	"slices"
	"strings"
)

// Bug is a kind of mistake, in the words of one who would make it.
type Bug struct {
	Kind *Kind
	// Sign matches a library function beneath the site. For objects it matches what ObjectSign returns.
	Sign *regexp.Regexp
	// Finalizes has a pattern for each type that is finalized when an owner is dropped. It is the sign where there is no stack.
	Finalizes []*regexp.Regexp
	// Owner matches the type that the program constructs, or else the function that it calls, on the line to change.
	// It is set if that may be another line than the one that opens the resource.
	Owner *regexp.Regexp
	// Bounded matches, with its arguments, such a call whose result goes by itself, or a call beside it that sees to that.
	Bounded *regexp.Regexp
	// DespiteDispose is true if disposing what the call returns does not help.
	DespiteDispose bool
	// Elsewhere says why no frame of the program's own is on the stack, if that is usual.
	Elsewhere string
	// Thing names what is counted. In Fix, TYPE stands for the objects' type and HOLDER for what keeps them.
	Thing, Fix string
}

var re = regexp.MustCompile

// types matches each type by its name, in any namespace.
func types(names ...string) (patterns []*regexp.Regexp) {
	for _, name := range names {
		patterns = append(patterns, re(`(^|[.+])(`+name+`)$`))
	}
	return patterns
}

// Bugs is the one table of advice by kind of bug. The first that fits is taken, and failing all the Kind's own Fix.
var Bugs = slices.Concat(dotnetBugs, goBugs, objectBugs)

const goHTTPFix = "Close the Body of every response, also after an error status and before a retry. " +
	"And share one http.Transport between calls: each keeps idle connections of its own."

var goBugs = []Bug{
	{
		Kind: Handle, Sign: re(`^net/http\.\(\*Transport\)\.dial`), Thing: "client connections of net/http", Fix: goHTTPFix,
		Elsewhere: "net/http dials on a goroutine of its own, so the line that made the request is not on the stack. The peer tells which client it is.",
	},
	{
		Kind: Handle, Sign: re(`^net\.\(\*sysDialer\)\.dialParallel\.func`), Thing: "dialed connections",
		Fix:       "Close each net.Conn. If they are net/http's: " + goHTTPFix,
		Elsewhere: "Go dials a name that has both IPv4 and IPv6 addresses on a goroutine of its own, so the caller is not on the stack. The peer tells which client it is.",
	},
}

// NativeBug finds the bug that the functions on a stack mark, in a program that is not .NET's. It may be nil.
func NativeBug(kind *Kind, functions []string) *Bug {
	i := slices.IndexFunc(Bugs, func(b Bug) bool { return b.Kind == kind && slices.ContainsFunc(functions, b.HasSign) })
	if i < 0 {
		return nil
	}
	return &Bugs[i]
}

var dotnetBugs = []Bug{
	{
		Kind: Handle, Sign: re(`^System\.Net\.Http\.`), Finalizes: types("HttpConnection", "Socket", "TimerHolder"),
		Owner: re(`^System\.Net\.Http\.(HttpClient|HttpClientHandler|SocketsHttpHandler)$`),
		Thing: "HttpClients' connections", Fix: "Share one HttpClient between calls: each has connections of its own.",
	},
	{
		Kind: Handle, Sign: re(`^System\.Net\.Http\.`), Finalizes: types("HttpConnection", "Socket"),
		Owner: re(`^System\.Net\.Http\.\w+\.(GetAsync|GetStreamAsync|Send|SendAsync)$`),
		// Without ResponseHeadersRead, which is 1, the client reads the whole response.
		Bounded: re(`HttpClient\.(GetAsync|Send|SendAsync)\(([^,]+, [^,]+)(, 0)?(, System\.Threading\.CancellationToken)?\)`),
		Thing:   "connections held by unread HttpResponseMessages", Fix: "Dispose the response, with `using`, which returns its connection to the pool.",
	},
	{
		Kind: Handle, Sign: re(`^System\.Net\.Sockets\..*Accept`), Owner: re(`^System\.Net\.Sockets\.(Socket|TcpListener)\.\w*Accept\w*$`),
		Thing: "accepted Sockets", Fix: "Dispose each accepted Socket or TcpClient when its conversation ends, on every path.",
	},
	{
		Kind: Handle, Sign: re(`^System\.Diagnostics\.Process\.Start`), Finalizes: types("SafeProcessHandle"), Owner: re(`^System\.Diagnostics\.Process(\.Start)?$`),
		Thing: "pipes and handles of child Processes",
		Fix:   "Dispose the Process and each of its readers: Process.Dispose leaves open a stream that it has handed out.",
	},
	{
		Kind: Handle, Sign: re(`^Microsoft\.Extensions\.FileProviders\.Physical\.PhysicalFilesWatcher\.`), Thing: "watchers of configuration files",
		Fix: "Build the configuration or file provider once and share it, or turn reloadOnChange off: each one watches its folder.",
	},
	{
		Kind: Handle, Sign: re(`^System\.IO\.FileSystemWatcher\.`), Finalizes: types("FileSystemWatcher"), Owner: re(`^System\.IO\.FileSystemWatcher$`),
		Thing: "FileSystemWatchers", Fix: "Dispose the FileSystemWatcher when its job ends, or share one between jobs.",
	},
	{
		Kind: Handle, Sign: re(`^System\.Net\.Sockets\.TcpClient\.`), Finalizes: types("TcpClient", "Socket"), Owner: re(`^System\.Net\.Sockets\.TcpClient$`),
		Thing: "TcpClients", Fix: "Dispose the TcpClient, with `using`, when its exchange is over.",
	},
	{
		Kind: Handle, Finalizes: types("Socket"), Owner: re(`^System\.Net\.Sockets\.(Socket|UdpClient|(Socket|TcpListener)\.Accept\w*)$`),
		Thing: "Sockets", Fix: "Dispose the socket, with `using`, when its exchange is over.",
	},
	{
		Kind: Handle, Finalizes: types("SafeFileHandle"), Owner: re(`^System\.IO\.(FileStream|Stream(Reader|Writer)|File(Info)?\.(Open|Create|AppendText)\w*)$`),
		Thing: "open files", Fix: "Dispose the stream or handle made here, with `using` or in its owner's Dispose.",
	},
	{
		Kind: Handle, Sign: re(`^System\.Security\.Cryptography\.X509Certificates\.X509Certificate(2|Loader)?\.`), Finalizes: types("SafeX509Handle|SafeCertContextHandle"),
		Owner: re(`\.X509Certificates\.(X509Certificate2?|X509CertificateLoader\.Load\w+|X509Certificate2\.Create\w+)$`),
		Thing: "X509Certificate2 objects", Fix: "Dispose the X509Certificate2, with `using`, or load it once and share it.",
	},
	{
		Kind: Handle, Sign: re(`^Microsoft\.Win32\.RegistryKey\.`), Finalizes: types("SafeRegistryHandle"),
		Owner: re(`^Microsoft\.Win32\.RegistryKey\.(OpenSubKey|CreateSubKey|Open\w*BaseKey)$`),
		Thing: "RegistryKeys", Fix: "Dispose the RegistryKey, with `using`, once its values have been read or written.",
	},
	{
		Kind: Handle, Sign: re(`^System\.Threading\.Thread\.StartCore$`), Thing: "handles of Threads that are kept",
		Fix: "Drop each Thread once it has ended: the runtime holds these handles until the Thread is collected.",
	},
	{
		Kind: Handle, Sign: re(`^System\.Threading\.Timer\.`), Thing: "Timers",
		Fix: "Keep the Timer, and dispose it when its owner is done: one that is dropped stops at some later collection.",
	},
	{
		Kind: Timer, Sign: re(`^System\.Timers\.Timer\.`), Owner: re(`^System\.Timers\.Timer$`),
		Fix: "Stop and dispose the Timer when its owner is done: a running timer is not collected.",
	},
	{
		Kind: GDI, Sign: re(`^System\.Drawing\.`),
		Fix: "Dispose the Font, Pen, Brush, Bitmap or Graphics made here, with `using`; a handle from GetHbitmap or ToHfont needs DeleteObject.",
	},
	{Kind: User, Sign: re(`^System\.(Drawing|Windows\.Forms)\.`), Fix: "Dispose the control, menu or Icon made here; a handle from GetHicon needs DestroyIcon."},
	{
		Kind: Thread, Sign: re(`^Microsoft\.|^System\.(IO|Net|Data|Timers|Management)\.`),
		Fix: "Dispose or stop the object that is made or started here, or make it once: it runs a thread of its own.",
	},
	{
		Kind: Thread, Sign: re(`^System\.Threading\.(Thread\.Start|Tasks\.)`),
		Fix: "Let each thread end when its work is done: complete the queue that it waits on, as with CompleteAdding, or cancel it.",
	},
	{
		Kind: Assembly, Sign: re(`^System\.Xml\.Serialization\.`), Thing: "generated assemblies",
		Fix: "Build the XmlSerializer once and reuse it: only its simplest constructors cache the assembly that they generate.",
	},
	{Kind: Assembly, Sign: re(`^System\.Reflection\.Emit\.`), Thing: "generated assemblies", Fix: "Generate the assembly once and reuse it, or make it collectible."},
	{
		Kind: Assembly, Sign: LoadsIntoContext,
		Fix: "A context unloads only if it is collectible, and nothing outside it refers to its types or objects. Pass plain data across, and keep its types out of shared caches and serializers.",
	},
	{Kind: Assembly, Sign: re(`^System\.`), Fix: "Load the assembly once and reuse it, or load it into a collectible AssemblyLoadContext and unload that."},
}

// LoadsIntoContext matches the calls with which a program loads an assembly into a context of its choice.
var LoadsIntoContext = re(`^System\.Runtime\.Loader\.AssemblyLoadContext\.LoadFrom`)

// HasSign is true of a function that marks the bug.
func (b *Bug) HasSign(function string) bool { return b.Sign != nil && b.Sign.MatchString(function) }

// IsOwner is true of a function that the line to change may call.
func (b *Bug) IsOwner(function string) bool {
	return b.Owner.MatchString(strings.TrimSuffix(function, "..ctor"))
}

// Ambiguous is true if another bug has the same sign, so that only an owner can tell them apart.
func (b *Bug) Ambiguous() bool {
	return slices.ContainsFunc(Bugs, func(other Bug) bool {
		return other.Kind == b.Kind && other.Fix != b.Fix && other.Sign != nil && other.Sign.String() == b.Sign.String()
	})
}
