package resource

import (
	"regexp"
	"slices"
)

// Interpreter is a runtime whose programs' lines leaktrace cannot name.
type Interpreter struct {
	Name string
	// Program matches the name of its executable or its main library, and Parts the paths of its other libraries.
	Program, Parts *regexp.Regexp
	// Tool says how the runtime itself can name the line.
	Tool string
	// WarnsOfUnclosed is the command under which it reports what its garbage collector had to close, if there is one.
	WarnsOfUnclosed string
}

// Interpreters lists those that are recognised.
var Interpreters = []*Interpreter{
	{
		Name: "Python", Program: re(`(?i)^(lib)?python[\d.]*[dtw]?(\.so[\d.]*|\.exe|\.dll)?$`), Parts: re(`/lib-dynload/`),
		Tool: "Run it with `python -X dev -X tracemalloc=25`, which names the line of each file or socket object that is dropped unclosed. " +
			"For a bare descriptor, as from os.open or mkstemp, log the stack at each `open` event with sys.addaudithook.",
		WarnsOfUnclosed: "python -X dev",
	},
	{
		Name: "Node.js", Program: re(`(?i)^(lib)?node(js)?(\.so[\d.]*|\.exe)?$`), Parts: re(`/libuv\.so[\d.]*$`),
		Tool: "Run it with `node --heapsnapshot-signal=SIGUSR2`, and compare two snapshots to see which streams or sockets pile up. " +
			"The init hook of async_hooks can log the stack that makes each one.",
		WarnsOfUnclosed: "node --trace-warnings",
	},
	{
		Name: "Java", Program: re(`(?i)^(javaw?(\.exe)?|libjvm\.so|jvm\.dll)$`), Parts: re(`/lib(java|jli|nio|net|extnet|zip|jimage)\.so$`),
		Tool: "Use Java Flight Recorder, with `jcmd PID JFR.start`: it has the stacks that start threads and that use files and sockets. " +
			"`jcmd PID GC.class_histogram` shows which objects pile up.",
	},
}

// InterpreterNamed takes the name of a process or a module, and returns nil if it is no interpreter's.
func InterpreterNamed(name string) *Interpreter {
	i := slices.IndexFunc(Interpreters, func(r *Interpreter) bool { return r.Program.MatchString(name) })
	if i < 0 {
		return nil
	}
	return Interpreters[i]
}

// Has is true of one of the runtime's own modules.
func (r *Interpreter) Has(name, path string) bool {
	return r.Program.MatchString(name) || r.Parts.MatchString(path)
}
