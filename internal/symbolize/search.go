package symbolize

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/elfsym"
	"leaktrace/internal/symbolize/image"
	"leaktrace/internal/symbolize/locate"
	"leaktrace/internal/symbolize/stacks"
)

var (
	errNoIdentity   = errors.New("the trace does not say which build ran, so no PDB can be matched to it")
	errAnotherBuild = errors.New("it is from another build")
)

// search looks for the symbols of one module, and names its locations with them.
type search struct {
	locator *locate.Locator
	// near holds the places that go with the trace, and whether servers may be asked.
	near      locate.Request
	module    *stacks.Module
	locations []*stacks.Location
	// pdb is the PDB that the module needs. Its ID is zero while that is unknown.
	pdb image.PDB
	// checksums are those of the PDB, once the assembly has been read.
	checksums []string
	// changed is set once a location has new names.
	changed bool
	// sawBuild is set once an ELF file of the right build has been read.
	sawBuild bool
	// links are those of that file, if it names a separate debug file.
	links elfsym.Links
}

// recordedPDB is zero if the trace does not say.
func recordedPDB(module *stacks.Module) image.PDB {
	guid, err := uuid.Parse(module.PDBGUID)
	if err != nil || guid == uuid.Nil {
		return image.PDB{}
	}
	return image.PDB{ID: debuginfo.ID{GUID: guid, Age: module.PDBAge}, Path: module.PDBPath}
}

// run returns why the module's PDB was not used, or nil if it was.
func (s *search) run(ctx context.Context) error {
	if s.module.Managed {
		return s.runManaged(ctx)
	}
	if s.module.BuildID != "" {
		return s.runELF(ctx)
	}
	return s.runNative(ctx)
}

// name gives a location its symbols, unless there are none.
func (s *search) name(l *stacks.Location, symbols ...stacks.Symbol) {
	if len(symbols) > 0 && !slices.Equal(l.Symbols, symbols) {
		l.Symbols, s.changed = symbols, true
	}
}

func (s *search) identified() bool { return s.pdb.ID.GUID != uuid.Nil }

func (s *search) runManaged(ctx context.Context) error {
	if !s.identified() {
		return errNoIdentity
	}
	embedded := s.findImage(ctx, true, func(f *image.File) error { return s.useEmbedded(ctx, f) })
	if embedded == nil {
		return nil
	}
	err := s.findPDB(ctx, func(file io.ReaderAt, size int64) error { return s.useManaged(ctx, file, size) })
	if errors.Is(err, locate.ErrNotFound) {
		return embedded // an assembly that was refused says more
	}
	return err
}

func (s *search) runNative(ctx context.Context) error {
	if !s.identified() {
		// An ETL that was never merged lacks the PDB's identity, but the right image has it.
		err := s.findImage(ctx, s.near.Offline, func(f *image.File) error {
			if len(f.PDBs) > 0 {
				s.pdb = f.PDBs[0]
			}
			return nil
		})
		if err != nil && s.module.TimeStamp == 0 {
			return errNoIdentity
		} else if err != nil {
			return fmt.Errorf("the trace does not name its PDB, so the image itself is needed: %w", err)
		}
	}
	err := errors.New("it was built without a PDB or DWARF")
	if s.identified() {
		err = s.findPDB(ctx, func(file io.ReaderAt, size int64) error { return s.useNative(ctx, file, size) })
	}
	if err != nil && !s.module.System && s.findImage(ctx, true, s.useDWARF) == nil {
		err = nil
	}
	if err != nil {
		_ = s.findImage(ctx, s.near.Offline, s.useExports) // the PDB is what the user should hear about
	}
	if !s.module.System {
		_ = s.findImage(ctx, true, s.useImports) // a finding does without the call's name
	}
	return err
}

func (s *search) findPDB(ctx context.Context, use func(io.ReaderAt, int64) error) error {
	req := s.request(s.module.Path, s.pdb.Path)
	req.Name, req.Use = locate.FileName(s.pdb.Path), use
	req.Keys = []string{fmt.Sprintf("%X%X", s.pdb.ID.GUID[:], s.pdb.ID.Age)}
	req.LowerKeys, req.Checksums = []string{strings.ToLower(req.Keys[0])}, s.checksums
	if s.module.Managed { // a store files a portable PDB under this in place of an age
		req.Keys = append(req.Keys, fmt.Sprintf("%XFFFFFFFF", s.pdb.ID.GUID[:]))
		req.LowerKeys = append(req.LowerKeys, fmt.Sprintf("%xFFFFFFFF", s.pdb.ID.GUID[:]), fmt.Sprintf("%xffffffff", s.pdb.ID.GUID[:]))
	}
	return s.locator.Find(ctx, req)
}

// findImage offers use each copy of the module that is the build that ran.
func (s *search) findImage(ctx context.Context, offline bool, use func(*image.File) error) error {
	req := s.request(s.module.Path)
	req.Name, req.Offline = s.module.Name, offline || s.module.TimeStamp == 0
	if s.module.TimeStamp != 0 {
		req.Keys = []string{fmt.Sprintf("%08X%x", s.module.TimeStamp, s.module.Size)}
		req.LowerKeys = req.Keys
	}
	req.Use = usingImage(func(f *image.File) error {
		if !s.isBuild(f) {
			return errAnotherBuild
		}
		return use(f)
	})
	return s.locator.Find(ctx, req)
}

func usingImage(use func(*image.File) error) func(io.ReaderAt, int64) error {
	return func(file io.ReaderAt, size int64) error {
		f, err := image.Open(file, size)
		if err != nil {
			return damaged(err)
		}
		return use(f)
	}
}

func (s *search) isBuild(f *image.File) bool {
	if s.identified() {
		return slices.ContainsFunc(f.PDBs, func(p image.PDB) bool { return p.ID == s.pdb.ID })
	}
	return s.module.TimeStamp != 0 && f.TimeStamp == s.module.TimeStamp && f.Size == s.module.Size
}

// request adds the folders of recorded paths to the places to search.
func (s *search) request(recorded ...string) locate.Request {
	req := s.near
	req.Folders = slices.Concat(localFolders(recorded), req.Folders)
	return req
}

func localFolders(recorded []string) []string {
	var folders []string
	for _, path := range recorded {
		if local := locate.LocalPath(path); local != "" {
			folders = append(folders, filepath.Dir(local))
		}
	}
	return folders
}

func damaged(err error) error { return fmt.Errorf("it is damaged, or of another kind (%w)", err) }
