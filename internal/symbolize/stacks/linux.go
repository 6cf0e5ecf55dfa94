package stacks

import (
	"regexp"
	"strings"

	"leaktrace/internal/finding"
)

var (
	// linuxLibrary is a shared library that the distribution installed, or a language's runtime wherever it lies.
	// A program under /usr is the user's subject, and so their own.
	linuxLibrary = regexp.MustCompile(`^(/usr)?/lib(32|64)?/.*\.so(\.[\d.]+)?$|` +
		`/(ld-(linux|musl)[^/]*|lib(c|pthread|dl|rt|m|gcc_s|stdc\+\+|c\+\+|std-\w+|coreclr|clrjit|clrgc|hostfxr|hostpolicy|System\.[\w.]+)\.so[\d.]*|dotnet)$`)
	// libraryFile is source that was compiled into the program: the system's headers, and Rust's and Go's libraries and dependencies.
	libraryFile = regexp.MustCompile(`^/usr/(include|lib)/|^/rustc/|/rustlib/|/\.cargo/registry/|@v\d+\.\d+\.\d+[^/]*/`)
	// libraryFunction is the C library's in a static program, or C++'s or Rust's.
	libraryFunction = regexp.MustCompile(`^(<*(std|core|alloc|__gnu_cxx)::|__(libc|GI|nptl|open|socket|pipe|dup|clone|fopen|new|pthread)|_IO_|_dl_|_start$|` +
		`(f?open(at)?(64)?|opendir|socket(pair)?|accept4?|pipe2?|dup[23]?|eventfd|epoll_create1?|clone3?|fork|start_thread|create_thread|pthread_create|syscall)$)`)
	// goStandard is a function of Go's standard library. A module's path may lack a dot too, so the packages are listed.
	goStandard = regexp.MustCompile(`^(archive|bufio|bytes|compress|container|context|crypto|database|debug|embed|encoding|errors|expvar|flag|fmt|go|hash|html|` +
		`image|index|internal|io|iter|log|maps|math|mime|net|os|path|plugin|reflect|regexp|runtime|slices|sort|strconv|strings|sync|syscall|testing|text|time|` +
		`unique|vendor|weak)[./]`)
)

// isLinkedIn is true of a library's frame in the program's own ELF file.
func isLinkedIn(f finding.Frame) bool {
	// `go install` builds a program itself in the cache of dependencies.
	if strings.HasPrefix(f.Function, "main.") {
		return false
	}
	return libraryFile.MatchString(f.File) || libraryFunction.MatchString(f.Function) || goStandard.MatchString(f.Function)
}
