// Package stacks holds a trace's distinct stacks in memory, with every address placed in a module or method.
package stacks

import (
	"fmt"
	"strings"

	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/table"
)

// Module is one build of an image or assembly, wherever it was loaded.
type Module struct {
	Name, Path string
	// Size and TimeStamp identify an image. An assembly has neither.
	Size, TimeStamp  uint32
	PDBPath, PDBGUID string
	PDBAge           uint32
	// BuildID identifies an ELF file.
	BuildID string
	Managed bool
	// System is true for a module of the operating system or of a language runtime.
	System bool
	// Installed is true for a shared library on Linux that lies under another prefix than the program.
	Installed bool
	// Runtime marks an executable that has .NET linked in, and Hook a DLL that intercepts other code's calls.
	Runtime, Hook bool
}

// Key identifies the build in the symbols table.
func (m *Module) Key() string {
	if m.BuildID != "" {
		return m.Name + "/" + m.BuildID
	}
	return fmt.Sprintf("%s/%08x%x/%s/%d", strings.ToLower(m.Name), m.TimeStamp, m.Size, m.PDBGUID, m.PDBAge)
}

// Symbol names one function at a Location. For managed code the runtime has already
// named the function, and Function may be left empty.
type Symbol struct {
	Function string
	debuginfo.Position
	// Callee is the function that the innermost symbol calls, if that is known. A tail call may have taken it off the stack.
	Callee string
}

// Location is one place in the code. Stacks share it, across processes too.
type Location struct {
	// Module is nil if no known image or assembly covers the address.
	Module *Module
	// Offset is the return address less the image's base, so the call is at Offset-1.
	// It is 0 for jitted code, and the whole address where nothing is known.
	Offset uint64
	// Method is the runtime's name for managed code, as Namespace.Type.Method, with compiler-made names intact.
	Method string
	// Token is the method's metadata token. IL is the call's IL offset, or -1 if unknown.
	Token uint32
	IL    int32
	// Symbols come from symbol files, innermost first: all but the last were inlined.
	Symbols []Symbol

	// Frames is the location as a report shows it, innermost first. Set.Label fills it in.
	Frames []finding.Frame
}

// Stack is one distinct stack of one process instance, innermost first.
type Stack struct {
	ID        table.StackID
	Owner     table.Owner
	Addresses []int64
	Locations []*Location
	Borrowed  bool
	// Recompiled has a bit for each of the first 64 locations that lies in code which the JIT compiled again, and so optimised.
	Recompiled uint64
}

// Frames lists the stack's frames, innermost first. A nil stack has none.
func (s *Stack) Frames() []finding.Frame {
	if s == nil {
		return nil
	}
	frames := make([]finding.Frame, 0, len(s.Locations))
	for _, l := range s.Locations {
		frames = append(frames, l.Frames...)
	}
	return frames
}

// Set is all the stacks of a trace.
type Set struct {
	// Stacks are in order of first use.
	Stacks    []*Stack
	Locations []*Location
	// Assemblies holds each process's, by their managed ids.
	Assemblies map[table.ProcessKey]map[int64]*Module

	byID   map[table.StackID]*Stack
	stored map[symbolKey][]Symbol
}

// AddInstruction adds a place in managed code that need be on no stack, so that it is named and stored like the rest.
func (s *Set) AddInstruction(module *Module, method string, at debuginfo.Instruction, owners Ownership) *Location {
	l := &Location{Module: module, Method: method, Token: at.Token, IL: int32(at.Offset)}
	l.Symbols = s.stored[l.symbolKey()]
	l.Label(owners)
	s.Locations = append(s.Locations, l)
	return l
}

// Stack returns the stack with an id, or nil.
func (s *Set) Stack(id table.StackID) *Stack { return s.byID[id] }

// Label gives every location its Frames, from the names now known.
func (s *Set) Label(owners Ownership) {
	for _, l := range s.Locations {
		l.Label(owners)
	}
	s.disownCRT(owners)
}

// Label fills in Frames.
func (l *Location) Label(owners Ownership) {
	symbols := l.Symbols
	if len(symbols) == 0 {
		symbols = []Symbol{{}}
	}
	l.Frames = make([]finding.Frame, len(symbols))
	for i, symbol := range symbols {
		f := finding.Frame{Offset: l.Offset, Function: symbol.Function, File: symbol.File, Line: symbol.Line, Inlined: i < len(symbols)-1}
		if l.Module != nil {
			f.Module = l.Module.Name
		}
		if l.Method != "" {
			f.Function = SourceMethod(l.Method)
		}
		f.Own = owners.owns(l, f)
		f.Dependency = !f.Own && l.Method == "" && l.Module != nil && l.Module.BuildID != "" && authorOf(l.Module, f) != language
		l.Frames[i] = f
	}
}
