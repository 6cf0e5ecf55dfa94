package correlate

import (
	"slices"
	"strings"

	"leaktrace/event"
)

// Scope picks the target processes, whose every handle is followed. The others
// keep only counts per type. The zero Scope makes every process a target.
type Scope struct {
	PID event.PID
	// Name is an executable's name, in any case, with or without ".exe".
	Name string
	// ChildrenOf makes targets of the processes that this one starts, and of their descendants.
	ChildrenOf event.PID
	// Tracer is the recording process. Its own handles are ignored.
	Tracer event.PID
	// Types narrows kernel handles to these object types, in any case.
	Types []string
}

func (s *Scope) everything() bool { return s.PID == 0 && s.Name == "" && s.ChildrenOf == 0 }

func (s *Scope) matchesName(executable string) bool {
	stem := func(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".exe") }
	return s.Name != "" && stem(s.Name) == stem(executable)
}

func (s *Scope) matchesType(name string) bool {
	return len(s.Types) == 0 || slices.ContainsFunc(s.Types, func(t string) bool { return strings.EqualFold(t, name) })
}
