package symbolize

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"leaktrace/internal/elfid"
	"leaktrace/internal/symbolize/elfsym"
	"leaktrace/internal/symbolize/image"
	"leaktrace/internal/symbolize/locate"
	"leaktrace/internal/symbolize/stacks"
)

const debugRoot = "/usr/lib/debug"

var errNoLines = errors.New("it has no debug information")

// runELF takes what the image itself holds, and looks for a separate debug file if that lacks lines.
func (s *search) runELF(ctx context.Context) error {
	id := s.module.BuildID
	find := func(name string, offline bool, folders ...string) error {
		return s.findELF(ctx, name, id, folders, offline, func(file io.ReaderAt, _ int64) error { return s.useELF(ctx, file) })
	}
	err := find(s.module.Name, true)
	if err == nil || find(s.module.Name+".debug", true) == nil {
		return nil
	}
	if dir := path.Dir(s.module.Path); s.links.Debug != "" && find(s.links.Debug, true, dir+"/.debug", debugRoot+dir) == nil {
		return nil
	}
	if debug := elfid.DebugFile(id); debug != "" {
		// The system's libraries are not worth a download, since no line of theirs is ever blamed.
		separate := find(path.Base(debug), s.near.Offline || s.module.System, path.Dir(debugRoot+"/"+debug))
		if !errors.Is(separate, locate.ErrNotFound) {
			return separate
		}
	}
	if s.sawBuild {
		err = errNoLines
	}
	return fmt.Errorf("%w; build it with -g, or supply the debug file of build %s with --symbols or DEBUGINFOD_URLS", err, id)
}

func (s *search) findELF(ctx context.Context, name, id string, folders []string, offline bool, use func(io.ReaderAt, int64) error) error {
	req := s.request(s.module.Path)
	req.Name, req.Keys, req.BuildID, req.Use, req.Offline = name, []string{id}, id, use, offline
	for _, folder := range folders {
		req.Folders = append(req.Folders, localFolders([]string{folder + "/" + name})...)
	}
	return s.locator.Find(ctx, req)
}

// useELF keeps the names of a file that has no lines, and has the search go on.
func (s *search) useELF(ctx context.Context, file io.ReaderAt) error {
	links := elfsym.ReadLinks(file)
	query := elfsym.Query{BuildID: s.module.BuildID, CRC: s.links.CRC, Offsets: s.offsets(), Lines: !s.module.System}
	var found []elfsym.Symbol
	lookUp := func(shared io.ReaderAt) (err error) {
		query.Shared = shared
		found, err = elfsym.Lookup(file, query)
		return err
	}
	if links.Shared == "" || !query.Lines || s.findShared(ctx, file, links, lookUp) != nil {
		if err := lookUp(nil); err != nil {
			return err
		}
	}
	if s.sawBuild = true; links.Debug != "" {
		s.links = links
	}
	return s.nameFromDWARF(found, s.module.System)
}

// findShared looks for the file that dwz made. Its path may be relative to the file that names it.
func (s *search) findShared(ctx context.Context, file io.ReaderAt, links elfsym.Links, use func(io.ReaderAt) error) error {
	folders := []string{path.Dir(links.Shared)}
	if naming, onDisk := file.(*os.File); onDisk && !path.IsAbs(links.Shared) {
		absolute, _ := filepath.Abs(naming.Name())
		folders[0] = filepath.Join(filepath.Dir(absolute), folders[0])
	}
	return s.findELF(ctx, path.Base(links.Shared), links.SharedID, folders, s.near.Offline, func(shared io.ReaderAt, _ int64) error {
		if elfsym.ReadLinks(shared).BuildID != links.SharedID {
			return errAnotherBuild
		}
		return use(shared)
	})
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
