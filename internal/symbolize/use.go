package symbolize

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"leaktrace/internal/symbolize/assembly"
	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/image"
	"leaktrace/internal/symbolize/locate"
	"leaktrace/internal/symbolize/pdb"
	"leaktrace/internal/symbolize/portable"
	"leaktrace/internal/symbolize/stacks"
)

// Each use function reads all that it needs before it names anything, so a damaged file leaves no names behind.

// calls returns an offset inside each location's call instruction. A return address may already be on the next line.
func (s *search) calls() []uint32 {
	rvas := make([]uint32, len(s.locations))
	for i, l := range s.locations {
		rvas[i] = uint32(l.Offset - 1)
	}
	return rvas
}

func (s *search) openWindowsPDB(file io.ReaderAt, size int64) (*pdb.File, error) {
	f, err := pdb.Open(file, size)
	if err != nil {
		return nil, damaged(err)
	}
	if f.ID != s.pdb.ID {
		return nil, mismatch(f.ID, s.pdb.ID)
	}
	return f, nil
}

func mismatch(found, needed debuginfo.ID) error {
	return fmt.Errorf("it is from another build (it has %v, and the trace needs %v)", found, needed)
}

func (s *search) useNative(ctx context.Context, file io.ReaderAt, size int64) error {
	f, err := s.openWindowsPDB(file, size)
	if err != nil {
		return err
	}
	rvas := s.calls()
	found, err := f.Native(rvas)
	if err != nil {
		return damaged(err)
	}
	s.dropOverreachingPublics(ctx, rvas, found)
	for i, symbol := range found {
		var symbols []stacks.Symbol
		for _, frame := range symbol.Frames {
			symbols = append(symbols, stacks.Symbol{Function: frame.Function, Position: frame.Position})
		}
		s.name(s.locations[i], symbols...)
	}
	return nil
}

// dropOverreachingPublics uses the image, if it is at hand, to catch a static function that would take the name of the public one before it.
func (s *search) dropOverreachingPublics(ctx context.Context, rvas []uint32, found []pdb.Symbol) {
	if !slices.ContainsFunc(found, func(symbol pdb.Symbol) bool { return symbol.Public }) {
		return
	}
	_ = s.findImage(ctx, true, func(f *image.File) error {
		for i, symbol := range found {
			if start, known := f.FunctionStart(rvas[i]); known && symbol.Public && start > rvas[i]-symbol.Displacement {
				found[i] = pdb.Symbol{}
			}
		}
		return nil
	})
}

func (s *search) useExports(f *image.File) error {
	names, err := f.Exports(s.calls())
	if err != nil {
		return damaged(err)
	}
	for i, l := range s.locations {
		if names[i] != "" && len(l.Symbols) == 0 {
			s.name(l, stacks.Symbol{Function: names[i]})
		}
	}
	return nil
}

// useImports names the call beneath each location, which needs no symbols of the system's.
func (s *search) useImports(f *image.File) error {
	returns := s.calls()
	for i := range returns {
		returns[i]++
	}
	callees, err := f.Callees(returns)
	if err != nil {
		return damaged(err)
	}
	for i, l := range s.locations {
		if callees[i] != "" && len(l.Symbols) > 0 {
			symbols := slices.Clone(l.Symbols)
			symbols[0].Callee = callees[i]
			s.name(l, symbols...)
		}
	}
	return nil
}

func (s *search) useEmbedded(ctx context.Context, f *image.File) error {
	s.checksums = f.Checksums
	embedded, err := f.EmbeddedPDB()
	if err != nil {
		return damaged(err)
	}
	if embedded == nil {
		return locate.ErrNotFound
	}
	return s.useManaged(ctx, embedded, embedded.Size())
}

// lineReader is a PDB of either format.
type lineReader interface {
	Managed([]debuginfo.Instruction) ([]debuginfo.Position, error)
}

func (s *search) openManaged(file io.ReaderAt, size int64) (lineReader, error) {
	var magic [len(portable.Magic)]byte
	if _, err := file.ReadAt(magic[:], 0); err != nil || string(magic[:]) != portable.Magic {
		return s.openWindowsPDB(file, size)
	}
	f, err := portable.Open(file, size)
	if err != nil {
		return nil, damaged(err)
	}
	if needed := (debuginfo.ID{GUID: s.pdb.ID.GUID}); f.ID != needed {
		return nil, mismatch(f.ID, needed)
	}
	return f, nil
}

func (s *search) useManaged(ctx context.Context, file io.ReaderAt, size int64) error {
	f, err := s.openManaged(file, size)
	if err != nil {
		return err
	}
	instructions := make([]debuginfo.Instruction, len(s.locations))
	for i, l := range s.locations {
		instructions[i] = debuginfo.Instruction{Token: l.Token, Offset: uint32(l.IL)}
	}
	positions, err := f.Managed(instructions)
	if err != nil {
		return damaged(err)
	}
	pinvokes := s.findPInvokes(ctx, f)
	for i, position := range positions {
		if l := s.locations[i]; position.Line > 0 {
			s.name(l, stacks.Symbol{Position: position, Callee: pinvokes[methodLine{l.Token, position}]})
		}
	}
	return nil
}

type methodLine struct {
	token uint32
	debuginfo.Position
}

// findPInvokes names the native function that each line of the locations' methods calls, where it calls just one.
// The stack shows only a stub there, which the runtime shares among all that have the same signature.
func (s *search) findPInvokes(ctx context.Context, lines lineReader) map[methodLine]string {
	var tokens []uint32
	for _, l := range s.locations {
		tokens = append(tokens, l.Token)
	}
	var instructions []debuginfo.Instruction
	var callees []string
	// A finding does without the call's name.
	_ = s.findImage(ctx, true, func(f *image.File) error {
		managed, err := assembly.Open(f)
		if err != nil {
			return damaged(err)
		}
		for _, token := range slices.Compact(slices.Sorted(slices.Values(tokens))) {
			calls, _ := managed.Calls(token)
			for _, call := range calls {
				if call.PInvoke {
					instructions = append(instructions, debuginfo.Instruction{Token: token, Offset: call.Offset})
					callees = append(callees, call.Callee[strings.LastIndexByte(call.Callee, '.')+1:])
				}
			}
		}
		return nil
	})
	positions, err := lines.Managed(instructions)
	if err != nil {
		return nil
	}
	byLine := map[methodLine]string{}
	for i, position := range positions {
		line := methodLine{instructions[i].Token, position}
		if other, taken := byLine[line]; taken && other != callees[i] {
			byLine[line] = ""
		} else {
			byLine[line] = callees[i]
		}
	}
	return byLine
}
