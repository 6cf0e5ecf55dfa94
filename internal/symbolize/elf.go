package symbolize

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"leaktrace/internal/elfid"
	"leaktrace/internal/symbolize/elfsym"
	"leaktrace/internal/symbolize/image"
	"leaktrace/internal/symbolize/locate"
	"leaktrace/internal/symbolize/stacks"
)

var errNoLines = errors.New("it has no debug information")

// runELF takes what the image itself holds, and looks for a separate debug file if that lacks lines.
func (s *search) runELF(ctx context.Context) error {
	id := s.module.BuildID
	find := func(name string, folders []string, offline bool) error {
		req := s.request(s.module.Path)
		req.Name, req.Keys, req.BuildID, req.Use = name, []string{id}, id, s.useELF
		req.Folders, req.Offline = append(req.Folders, folders...), offline
		return s.locator.Find(ctx, req)
	}
	err := find(s.module.Name, nil, true)
	if err == nil || find(s.module.Name+".debug", nil, true) == nil {
		return nil
	}
	if debug := elfid.DebugFile(id); debug != "" {
		// The system's libraries are not worth a download, since no line of theirs is ever blamed.
		separate := find(path.Base(debug), []string{path.Dir("/usr/lib/debug/" + debug)}, s.near.Offline || s.module.System)
		if !errors.Is(separate, locate.ErrNotFound) {
			return separate
		}
	}
	if s.sawBuild {
		err = errNoLines
	}
	return fmt.Errorf("%w; build it with -g, or supply the debug file of build %s with --symbols or DEBUGINFOD_URLS", err, id)
}

// useELF keeps the names of a file that has no lines, and has the search go on.
func (s *search) useELF(file io.ReaderAt, _ int64) error {
	found, err := elfsym.Lookup(file, s.module.BuildID, s.offsets(), !s.module.System)
	if err != nil {
		return err
	}
	s.sawBuild = true
	return s.nameFromDWARF(found, s.module.System)
}

// useDWARF serves a Windows image that MinGW built.
func (s *search) useDWARF(f *image.File) error {
	found, err := elfsym.LookupPE(f.Source(), s.offsets())
	if err != nil {
		return err
	}
	return s.nameFromDWARF(found, false)
}

func (s *search) offsets() []uint64 {
	offsets := make([]uint64, len(s.locations))
	for i, l := range s.locations {
		offsets[i] = l.Offset
	}
	return offsets
}

// nameFromDWARF has the search go on if no line was found, unless names alone make the module whole.
func (s *search) nameFromDWARF(found []elfsym.Symbol, whole bool) error {
	for i, symbol := range found {
		var symbols []stacks.Symbol
		for _, frame := range symbol.Frames {
			symbols = append(symbols, stacks.Symbol{Function: frame.Function, Position: frame.Position, Callee: symbol.Callee})
			whole, symbol.Callee = whole || frame.Line > 0, ""
		}
		s.name(s.locations[i], symbols...)
	}
	if !whole {
		return locate.ErrNotFound
	}
	return nil
}
