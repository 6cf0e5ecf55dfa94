package stacks

import (
	"regexp"
	"strings"

	"leaktrace/internal/finding"
)

// Ownership draws the line between the program's code and that of the OS, the runtime and libraries.
// The zero value uses the built-in rules alone.
type Ownership struct{ own, library *regexp.Regexp }

// NewOwnership moves the line. A pattern matches, in any case, a module's name, a function's name
// or module!function; * stands for any text, and a namespace or type stands for all inside it. Own wins.
func NewOwnership(own, library []string) Ownership {
	return Ownership{compilePatterns(own), compilePatterns(library)}
}

func compilePatterns(patterns []string) *regexp.Regexp {
	if len(patterns) == 0 {
		return nil
	}
	alternatives := make([]string, len(patterns))
	for i, p := range patterns {
		alternatives[i] = strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(p, "?")), `\*`, ".*")
	}
	return regexp.MustCompile(`(?i)^(` + strings.Join(alternatives, "|") + `)($|\.|::)`)
}

func matches(patterns *regexp.Regexp, f finding.Frame) bool {
	return patterns != nil && (patterns.MatchString(f.Module) || patterns.MatchString(f.Function) || patterns.MatchString(f.String()))
}

var (
	// systemPath covers Windows itself, in NT and DOS spellings, and the folders that .NET installs into.
	systemPath = regexp.MustCompile(`(?i)^(\\SystemRoot\\|(\\\?\?\\)?([a-z]:|\\Device\\[^\\]+)?\\(Windows|WINNT)\\)` +
		`|[\\/]shared[\\/]Microsoft\.\w+\.App[\\/]|[\\/]host[\\/]fxr[\\/]|[\\/]sdk[\\/]\d+\.\d+\.\d{3}[^\\/]*[\\/]`)
	// ownSystemPath is where Windows keeps programs' code: ASP.NET's shadow copies, the GAC and native images.
	ownSystemPath = regexp.MustCompile(`(?i)\\Temporary ASP\.NET Files\\|\\assembly\\|\\Windows\\(System)?Temp\\`)
	// runtimeModule is known by name, since a program may carry its own copy.
	runtimeModule = regexp.MustCompile(`(?i)^(ntoskrnl|ntkrnlmp|ntdll|kernelbase|kernel32|wow64\w*|win32u|advapi32|sechost|ws2_32|mswsock|` +
		`ucrtbased?|msvcrt|msvc[rp]\d+\w*|vcruntime\d+\w*|concrt\d+d?|mfc\d+\w*|libstdc\+\+-\d+|libwinpthread-\d+|` +
		`clr|coreclr|clrjit|clrgc|mscor\w+|hostfxr|hostpolicy|netstandard|System|WindowsBase|Presentation(Core|Framework))\.|` +
		`^Microsoft\.(AspNetCore|Extensions|Win32|CSharp|VisualBasic)\.|` +
		// These are MAUI and WinUI, and what Visual Studio loads into them.
		`^(WinRT\.Runtime|Microsoft\.(Maui|WinUI|Windows\.SDK|InteractiveExperiences|Graphics\.Canvas|VisualStudio\.DesignTools))\.`)
	frameworkName = regexp.MustCompile(`^(System|MS\.(Internal|Win32)|DomainNeutralILStubClass|DomainBoundILStubClass|` +
		`ILStubClass|dynamicClass|Microsoft\.(AspNetCore|Extensions|Win32|CSharp|VisualBasic|Diagnostics\.Tracing))[.+]`)
	// sharedName is used by the framework and by programs alike, so it counts only where the module is unknown.
	sharedName = regexp.MustCompile(`^(Internal|Interop)[.+]`)
	// runtimeFunction is library code that the linker or the compiler put into the program's own image.
	runtimeFunction = regexp.MustCompile(`^(std::|__scrt_|__acrt_|_beginthread|_w?[sf]?open|w?fopen|common_fsopen|_Thrd_|ATL::|wil::|_?Afx|` +
		`C(File|StdioFile|WinThread|SyncObject|Event|Mutex|Semaphore|AsyncSocket|Wnd|GdiObject|Pen|Brush|Font|Bitmap|Rgn|Menu|(Client|Paint|Window)?DC)::)`)
	// runtimeSource is where Microsoft builds its C runtime, its C++ library, ATL and MFC.
	runtimeSource = regexp.MustCompile(`(?i)[\\/](crts[\\/]ucrt|vctools[\\/](crt|vc7libs)|atlmfc)[\\/]`)
)

func (o Ownership) owns(l *Location, f finding.Frame) bool {
	switch {
	case matches(o.own, f):
		return true
	case matches(o.library, f):
		return false
	case l.Module != nil && (l.Module.System || l.Module.Hook):
		return false
	case l.Method != "":
		return !isFramework(l.Method, f.Module)
	case l.Module != nil && l.Module.BuildID != "":
		return authorOf(l.Module, f) == program
	}
	return l.Module != nil && !runtimeFunction.MatchString(f.Function) && !runtimeSource.MatchString(f.File)
}

// OwnsType is true for a managed type of the program's own. The runtime names a nested
// type without its namespace, so only its module, if known, can say whose it is.
func (o Ownership) OwnsType(name, module, modulePath string) bool {
	f := finding.Frame{Module: module, Function: name}
	return matches(o.own, f) || !matches(o.library, f) && !isFramework(name, module) && !isSystemModule(module, modulePath)
}

// OwnsAssembly is true of one that may hold code of the program's own.
func (o Ownership) OwnsAssembly(m *Module) bool {
	f := finding.Frame{Module: m.Name}
	return matches(o.own, f) || !matches(o.library, f) && !m.System
}

func isFramework(name, module string) bool {
	return frameworkName.MatchString(name) || module == "" && sharedName.MatchString(name)
}

func isSystemModule(name, path string) bool {
	return runtimeModule.MatchString(name) || languageLibrary.MatchString(path) || distributedLibrary.MatchString(path) ||
		systemPath.MatchString(path) && !ownSystemPath.MatchString(path)
}
