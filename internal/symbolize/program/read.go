package program

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/symbolize/assembly"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/symbolize/typename"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// witness is what the trace saw of one assembly.
type witness struct {
	// types holds the definitions of its objects' types, as the heap names them.
	types map[string]bool
	// methods holds the name of each that ran, by its token.
	methods map[uint32]string
	// hot marks those that were compiled more than once.
	hot map[uint32]bool
}

func (p *Program) witnesses() map[*stacks.Module]*witness {
	all := map[*stacks.Module]*witness{}
	for _, module := range p.modules() {
		all[module] = &witness{map[string]bool{}, map[uint32]string{}, map[uint32]bool{}}
	}
	of := func(owner table.Owner, id int64) *witness {
		if owner.Process != p.owner.Process {
			return nil
		}
		return all[p.modules()[id]]
	}
	p.set.err = errors.Join(p.set.err,
		trace.Scan(p.set.reader, func(row *table.ManagedType) {
			if w := of(row.Owner, row.ManagedID); w != nil && !row.Array && row.Name != "" {
				w.types[typename.Innermost(typename.Definition(row.Name))] = true
			}
		}),
		trace.Scan(p.set.reader, func(row *table.Method) {
			if w := of(row.Owner, row.ManagedID); w != nil && !row.Dynamic {
				token := uint32(row.Token)
				w.methods[token], w.hot[token] = row.Name, w.hot[token] || row.ReJIT != 0
			}
		}),
	)
	return all
}

// check stands in for the identity of a build, which a dump lacks, as does an assembly that has no PDB.
func (w *witness) check(f *assembly.File, types []assembly.Type) error {
	defined := map[string]bool{}
	for _, t := range types {
		defined[typename.Innermost(t.Name)] = true
	}
	for _, name := range slices.Sorted(maps.Keys(w.types)) {
		if !defined[name] {
			return fmt.Errorf("it is from another build: it lacks the type %s", name)
		}
	}
	for _, token := range slices.Sorted(maps.Keys(w.methods)) {
		if !strings.HasSuffix(f.MethodName(token), "."+w.methods[token]) {
			return fmt.Errorf("it is from another build: it lacks the method %s", w.methods[token])
		}
	}
	return nil
}

// source is an assembly that has a file, and what the trace saw of it.
type source struct {
	id int64
	*stacks.Module
	*witness
}

// open offers use each copy of an assembly that may be the build that ran, with its types.
func (p *Program) open(s source, use func(*assembly.File, []assembly.Type) error) error {
	return p.set.find(s.Module, s.System || len(s.methods) > 0, func(f *assembly.File) error {
		types, err := f.Types()
		if err == nil && s.PDBGUID == "" {
			err = s.check(f, types)
		}
		if err != nil {
			return err
		}
		return use(f, types)
	})
}

// readTypes takes those of every assembly, once. It reports whether there are any.
func (p *Program) readTypes() bool {
	if p.types != nil || p.set.find == nil {
		return p.types != nil
	}
	p.types = newTypeIndex()
	witnesses := p.witnesses()
	for _, id := range slices.Sorted(maps.Keys(p.modules())) {
		module := p.modules()[id]
		s := source{id, module, witnesses[module]}
		// One that was generated has no file, and one that was loaded again has been read.
		if delete(witnesses, module); s.witness == nil || !strings.ContainsAny(s.Path, `/\`) {
			continue
		}
		err := p.open(s, func(_ *assembly.File, types []assembly.Type) error {
			p.types.add(types, s.types)
			return nil
		})
		switch {
		case !p.set.owners.OwnsAssembly(module):
		case err != nil:
			p.Missing[module] = err
		default:
			p.unread = append(p.unread, s)
			if s.PDBGUID == "" && len(s.methods) == 0 {
				p.Unproven = append(p.Unproven, module)
			}
		}
	}
	return true
}

// readCalls takes those of the program's own assemblies, once.
func (p *Program) readCalls() {
	if !p.readTypes() || p.unread == nil {
		return
	}
	listsMethods := slices.ContainsFunc(p.unread, func(s source) bool { return len(s.methods) > 0 })
	calls := map[int64][]readCall{}
	for _, s := range p.unread {
		err := p.open(s, func(f *assembly.File, _ []assembly.Type) (err error) {
			calls[s.id], err = s.callsIn(f, listsMethods)
			return err
		})
		if err != nil {
			p.Missing[s.Module] = err
		}
	}
	p.unread = nil
	p.addCalls(calls)
}

type readCall struct {
	*assembly.Call
	token         uint32
	method        string
	compiled, hot bool
}

// maxUnrunMethods is the most methods that an assembly may have for those that never ran to be read too. A larger one is a library.
const maxUnrunMethods = 10_000

func (w *witness) callsIn(f *assembly.File, listsMethods bool) (all []readCall, _ error) {
	tokens := f.Methods()
	if listsMethods && len(tokens) > maxUnrunMethods {
		tokens = slices.Sorted(maps.Keys(w.methods))
	}
	for _, token := range tokens {
		calls, err := f.Calls(token)
		if err != nil {
			return nil, err
		}
		method := f.MethodName(token)
		for _, c := range calls {
			all = append(all, readCall{c, token, method, w.methods[token] != "", w.hot[token]})
		}
	}
	return all, nil
}

// addCalls adds those that the trace did not hold, and puts all in the order of the code.
func (p *Program) addCalls(byAssembly map[int64][]readCall) {
	stored := map[[3]int64]bool{}
	for _, c := range p.calls {
		stored[c.place()] = true
	}
	for id, calls := range byAssembly {
		for _, from := range calls {
			c := &Call{Call: table.Call{
				Owner: p.owner, ManagedID: id, Token: int32(from.token), Offset: int32(from.Offset), Method: from.method,
				Callee: from.Callee + "(" + strings.Join(from.Arguments, ", ") + ")", Field: from.Field, Disposed: from.Disposed, Compiled: from.compiled, Hot: from.hot,
			}}
			if !stored[c.place()] {
				c.Disposable = p.types.disposable(from.Result)
				p.calls = append(p.calls, c)
			}
		}
	}
	slices.SortFunc(p.calls, func(a, b *Call) int {
		return cmp.Or(cmp.Compare(a.ManagedID, b.ManagedID), cmp.Compare(a.Token, b.Token), cmp.Compare(a.Offset, b.Offset))
	})
}
