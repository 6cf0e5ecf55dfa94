// Package program says what a .NET program's assemblies know and its trace does not: which field
// holds an object, and which code calls what. The answers that were asked for are stored in the trace.
package program

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"leaktrace/internal/symbolize/assembly"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Finder offers use each copy of an assembly that may be the build that ran, until use takes one.
// If the trace does not identify the build, then the folder that it ran from is searched only with trustFolder.
type Finder func(module *stacks.Module, trustFolder bool, use func(*assembly.File) error) error

// Set is the programs of a trace.
type Set struct {
	reader *trace.Reader
	stacks *stacks.Set
	owners stacks.Ownership
	// find is nil if only the stored answers are wanted.
	find     Finder
	programs map[table.ProcessKey]*Program
	err      error
}

// Program is one process's. It reads its assemblies when it is first asked something new. It is not safe for concurrent use.
type Program struct {
	set   *Set
	owner table.Owner
	// fields holds the answers so far.
	fields map[reference][]table.HeapField
	calls  []*Call
	// types is nil until the assemblies have been read.
	types *typeIndex
	// unread lists the program's own assemblies until their calls have been read.
	unread []source
	// Missing holds why each assembly of the program's own was not read, and Unproven those that are only like the build that ran.
	Missing  map[*stacks.Module]error
	Unproven []*stacks.Module
}

// Load reads the answers that a trace holds.
func Load(r *trace.Reader, set *stacks.Set, owners stacks.Ownership, find Finder) (*Set, error) {
	s := &Set{reader: r, stacks: set, owners: owners, find: find, programs: map[table.ProcessKey]*Program{}}
	return s, errors.Join(
		trace.Scan(r, func(row *table.HeapField) {
			p, key := s.Of(row.Owner), reference{row.Holder, row.Target}
			p.fields[key] = append(p.fields[key], *row)
		}),
		trace.Scan(r, func(row *table.Call) {
			if p, c := s.Of(row.Owner), (&Call{Call: *row}); p.modules()[row.ManagedID] != nil {
				p.calls = append(p.calls, p.locate(c))
			}
		}),
	)
}

// Of returns a process's program.
func (s *Set) Of(owner table.Owner) *Program {
	if s.programs[owner.Process] == nil {
		s.programs[owner.Process] = &Program{set: s, owner: owner, fields: map[reference][]table.HeapField{}, Missing: map[*stacks.Module]error{}}
	}
	return s.programs[owner.Process]
}

// Err is any fault in reading the trace that a question ran into.
func (s *Set) Err() error { return s.err }

func (p *Program) modules() map[int64]*stacks.Module { return p.set.stacks.Assemblies[p.owner.Process] }

// Locations lists the places of the calls that were asked for.
func (s *Set) Locations() (all []*stacks.Location) {
	for _, c := range s.askedFor() {
		all = append(all, c.Location)
	}
	return all
}

func (s *Set) inOrder() []*Program {
	return slices.SortedFunc(maps.Values(s.programs), func(a, b *Program) int { return cmp.Compare(a.owner.Process, b.owner.Process) })
}

func (s *Set) askedFor() (calls []*Call) {
	for _, p := range s.inOrder() {
		calls = append(calls, p.calls...)
	}
	return slices.DeleteFunc(calls, func(c *Call) bool { return c.Location == nil })
}

// Save rewrites the trace's tables of fields and calls.
func (s *Set) Save() error {
	var fields []*table.HeapField
	var calls []*table.Call
	for _, p := range s.inOrder() {
		for _, key := range slices.SortedFunc(maps.Keys(p.fields), compareReferences) {
			for i := range p.fields[key] {
				fields = append(fields, &p.fields[key][i])
			}
		}
	}
	for _, c := range s.askedFor() {
		calls = append(calls, &c.Call)
	}
	return errors.Join(trace.Replace(s.reader, slices.Values(fields)), trace.Replace(s.reader, slices.Values(calls)))
}
