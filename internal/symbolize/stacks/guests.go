package stacks

import (
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/finding"
)

// These rules find code that is not the program's by the company that it keeps, where its name and folder say nothing.

var (
	// apiModule holds Windows' documented functions, and gateModule the system calls beneath them.
	apiModule  = regexp.MustCompile(`(?i)^(kernelbase|kernel32|advapi32|sechost|ws2_32|mswsock|user32|gdi32\w*)\.dll$`)
	gateModule = regexp.MustCompile(`(?i)^(ntdll|win32u|wow64\w*)\.dll$`)
	// crtInside is the C runtime's way to a file, from which it never calls back into the program.
	crtInside = regexp.MustCompile(`^(common_(sopen_dispatch|openfile|fsopen|open)|_w?sopen_nolock|_w?openfile)\b`)
)

// markHosts finds the executables that only start .NET: dotnet itself, and the one that the SDK generates for a program.
// A single-file program has the runtime linked into that.
func (c *CodeMap) markHosts() {
	for _, p := range c.processes {
		assemblies, separateRuntime := map[string]bool{}, false
		for _, m := range p.assemblies {
			assemblies[strings.ToLower(m.Name)] = true
		}
		for _, image := range p.images.all {
			separateRuntime = separateRuntime || strings.Contains(strings.ToLower(image.code.Name), "coreclr")
		}
		for _, image := range p.images.all {
			name := strings.ToLower(image.code.Name)
			stem, isExe := strings.CutSuffix(name, ".exe")
			linkedIn := assemblies["system.private.corelib.dll"] && !separateRuntime
			if name == "dotnet.exe" || assemblies[stem+".dll"] || isExe && linkedIn {
				image.code.System, image.code.Runtime = true, linkedIn
			}
		}
	}
}

// markInjected finds the DLLs that are loaded both into Windows' own programs and into others, as a virus scanner's or an overlay's is.
func (c *CodeMap) markInjected() {
	injected := map[string]bool{}
	for _, p := range c.processes {
		isSystemProgram := func(image *span[*Module]) bool {
			return systemPath.MatchString(image.code.Path) && hostsNoGuests.MatchString(image.code.Name)
		}
		if !slices.ContainsFunc(p.images.all, isSystemProgram) {
			continue
		}
		for _, image := range p.images.all {
			injected[strings.ToLower(image.code.Path)] = !image.code.System
		}
	}
	for _, m := range c.modules {
		m.Hook = !m.Managed && injected[strings.ToLower(m.Path)]
	}
}

// hostsNoGuests names programs of Windows that load nobody else's code by design, unlike svchost or Explorer.
var hostsNoGuests = regexp.MustCompile(`(?i)^(conhost|cmd|sihost|ctfmon|RuntimeBroker)\.exe$`)

// markHooks finds the DLLs that stand between one of Windows' functions and its system call. A callback has the function beneath it, not above.
func (s *Set) markHooks() {
	for _, stack := range s.Stacks {
		first := slices.IndexFunc(stack.Locations, func(l *Location) bool {
			return l.Module == nil || !l.Module.System || apiModule.MatchString(l.Module.Name)
		})
		if first < 1 || stack.Locations[first].Module == nil || !gateModule.MatchString(stack.Locations[first-1].Module.Name) {
			continue
		}
		suspect, rest := stack.Locations[first].Module, stack.Locations[first:]
		for len(rest) > 0 && rest[0].Module == suspect {
			rest = rest[1:]
		}
		// At a thread's root, kernel32 has only the system above it.
		calledByProgram := slices.ContainsFunc(rest, func(l *Location) bool { return l.Module == nil || !l.Module.System && l.Module != suspect })
		isLibrary := !suspect.System && strings.HasSuffix(strings.ToLower(suspect.Name), ".dll")
		if isLibrary && calledByProgram && rest[0].Module != nil && apiModule.MatchString(rest[0].Module.Name) {
			suspect.Hook = true
		}
	}
}

// disownCRT takes from the program what a statically linked C runtime calls on its way to a file, whatever that is named.
func (s *Set) disownCRT(owners Ownership) {
	for _, stack := range s.Stacks {
		var inner []*finding.Frame
		for _, l := range stack.Locations {
			if l.Module == nil || l.Module.System || len(l.Symbols) == 0 {
				continue
			}
			for i := range l.Frames {
				f := &l.Frames[i]
				if inner = append(inner, f); crtInside.MatchString(f.Function) {
					for _, called := range inner {
						called.Own = matches(owners.own, *called)
					}
				}
			}
		}
	}
}
