package correlate

import (
	"slices"
	"strings"

	"leaktrace/event"
	"leaktrace/internal/source"
)

// Scope picks the target processes, whose every handle is followed. The others
// keep only counts per type. The zero Scope makes every process a target.
type Scope struct {
	PID event.PID
	// Name is that of an executable or of a .NET entry assembly, in any case, with or without its extension.
	Name string
	// ChildrenOf makes targets of the processes that this one starts, and of their descendants.
	ChildrenOf event.PID
	// Tracer is the recording process. Its own handles are ignored.
	Tracer event.PID
	// Types narrows kernel handles to these object types, in any case.
	Types []string
}

func (s *Scope) everything() bool { return s.PID == 0 && s.Name == "" && s.ChildrenOf == 0 }

func (s *Scope) matchesName(executable, commandLine string) bool {
	return source.HasName(s.Name, executable, commandLine)
}

func (s *Scope) matchesType(name string) bool {
	return len(s.Types) == 0 || slices.ContainsFunc(s.Types, func(t string) bool { return strings.EqualFold(t, name) })
}
