package stacks

import (
	"errors"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Load reads a trace's stacks, with any names that symbolization stored. Call Label before using frames.
func Load(r *trace.Reader) (*Set, error) {
	code := NewCodeMap()
	stored := map[symbolKey][]Symbol{}
	set := &Set{Assemblies: map[table.ProcessKey]map[int64]*Module{}, byID: map[table.StackID]*Stack{}, stored: stored}
	err := errors.Join(
		trace.Scan(r, code.AddModule),
		trace.Scan(r, code.AddMethod),
		trace.Scan(r, code.AddILMap),
		trace.Scan(r, func(row *table.RawStack) {
			s := code.Place(row)
			set.Stacks = append(set.Stacks, s)
			set.byID[s.ID] = s
		}),
		trace.Scan(r, func(row *table.Symbol) {
			key := symbolKey{row.ModuleKey, row.Token, row.Offset}
			position := debuginfo.Position{File: row.File, Line: int(row.Line), Checksum: debuginfo.Checksum(row.FileChecksum)}
			stored[key] = append(stored[key], Symbol{row.Function, position, row.Callee})
		}),
	)
	set.Locations = code.all
	for key, p := range code.processes {
		set.Assemblies[key] = p.assemblies
	}
	code.markHosts()
	code.markInjected()
	code.markInstalled()
	set.markHooks()
	for _, l := range set.Locations {
		if l.Module != nil && len(stored) > 0 {
			l.Symbols = stored[l.symbolKey()]
		}
	}
	return set, err
}

type symbolKey struct {
	module string
	token  int32
	offset int64
}

func (l *Location) symbolKey() symbolKey {
	if l.Token != 0 {
		return symbolKey{l.Module.Key(), int32(l.Token), int64(l.IL)}
	}
	return symbolKey{l.Module.Key(), 0, int64(l.Offset)}
}

// Save rewrites the trace's symbols and stacks tables from the labelled set.
func (s *Set) Save(r *trace.Reader) error {
	if err := trace.Replace(r, s.symbolRows); err != nil {
		return err
	}
	return trace.Replace(r, s.frameRows)
}

func (s *Set) symbolRows(yield func(*table.Symbol) bool) {
	written := map[symbolKey]bool{}
	for _, l := range s.Locations {
		if l.Module == nil || len(l.Symbols) == 0 {
			continue
		}
		key := l.symbolKey()
		if written[key] {
			continue
		}
		written[key] = true
		for depth, symbol := range l.Symbols {
			row := table.Symbol{
				ModuleKey: key.module, Token: key.token, Offset: key.offset, Depth: int32(depth),
				Function: symbol.Function, File: symbol.File, Line: int32(symbol.Line), Callee: symbol.Callee,
				FileChecksum: string(symbol.Checksum),
			}
			if !yield(&row) {
				return
			}
		}
	}
}

func (s *Set) frameRows(yield func(*table.Frame) bool) {
	var row table.Frame
	for _, stack := range s.Stacks {
		depth := int32(0)
		for i, l := range stack.Locations {
			for _, f := range l.Frames {
				row = table.Frame{
					Owner: stack.Owner, Stack: stack.ID, Depth: depth, Address: stack.Addresses[i], Module: f.Module,
					Function: f.Function, File: f.File, Line: int32(f.Line), Inlined: f.Inlined, Own: f.Own,
				}
				if f.Module != "" {
					row.Offset = int64(f.Offset)
				}
				if !yield(&row) {
					return
				}
				depth++
			}
		}
	}
}
