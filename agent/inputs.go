package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leaktrace/etw"
	"leaktrace/event"
	"leaktrace/internal/safe/private"
	"leaktrace/internal/safe/scratch"
	"leaktrace/internal/source/dotnet/eventpipe"
	"leaktrace/internal/source/dotnet/gcdump"
	"leaktrace/internal/source/unpack"
	"leaktrace/internal/source/windows/bundle"
	"leaktrace/trace"
)

// inputs is the files of an import, told apart by content.
type inputs struct {
	// given holds the absolute paths of the files that the user named.
	given                           []string
	etls, nettraces, bundles, dumps []string
	// stored holds the folders of the traces that came out of archives.
	stored []string
	// symbols maps a name inside an archive to where that PDB was unpacked.
	symbols       map[string]string
	damage, notes []string
	// scratch holds a folder for each archive.
	scratch []string
	// shown names an unpacked file as the user knows it.
	shown []string
}

func (in *inputs) recordings() int {
	return len(in.etls) + len(in.nettraces) + len(in.bundles) + len(in.dumps)
}

func (in *inputs) close() {
	for _, dir := range in.scratch {
		scratch.Remove(dir)
	}
}

func newInputs() *inputs { return &inputs{symbols: map[string]string{}} }

type fileSource interface {
	event.Source
	io.Closer
}

func (in *inputs) addAll(ctx context.Context, paths []string) error {
	if len(paths) == 0 {
		return errors.New("no file to import")
	}
	for _, path := range paths {
		if err := in.add(ctx, path); err != nil {
			return err
		}
	}
	return nil
}

func (in *inputs) add(ctx context.Context, path string) error {
	absolute, err := filepath.Abs(path)
	if err != nil || slices.Contains(in.given, absolute) {
		return err
	}
	in.given = append(in.given, absolute)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder: name the files in it, or if it is a trace, use `leaktrace report`", path)
	}
	head, err := unpack.Head(path)
	switch {
	case err != nil:
		return err
	case len(head) == 0:
		return fmt.Errorf("%s is empty: the recording or the copy did not finish", path)
	case unpack.IsArchive(head):
		return in.addArchive(ctx, path)
	case in.take(path, head):
		return nil
	}
	return fmt.Errorf("%s is %s", path, cmp.Or(unreadKind(head), "not a trace: leaktrace reads "+readable))
}

func (in *inputs) take(path string, head []byte) bool {
	switch {
	case eventpipe.IsNettrace(head):
		in.nettraces = append(in.nettraces, path)
	case bundle.IsBundle(head):
		in.bundles = append(in.bundles, path)
	case gcdump.IsDump(head):
		in.dumps = append(in.dumps, path)
	case etw.IsETL(head):
		in.etls = append(in.etls, path)
	default:
		return false
	}
	return true
}

func (in *inputs) addArchive(ctx context.Context, path string) error {
	dir, err := scratch.Dir()
	if err != nil {
		return err
	}
	in.scratch, in.shown = append(in.scratch, dir), append(in.shown, dir+string(filepath.Separator), path+": ")
	var why []string
	contents, err := unpack.Extract(ctx, path, dir, func(head []byte) bool {
		if kind := unreadKind(head); kind != "" {
			why = append(why, "It holds "+kind+".")
		}
		return new(inputs).take("", head)
	})
	if err != nil {
		return err
	}
	in.damage = append(in.damage, contents.Damage...)
	before := in.recordings() + len(in.stored)
	for _, file := range contents.Files {
		head, err := unpack.Head(file.Path)
		switch name := filepath.Base(file.Name); {
		case err != nil:
			return err
		case private.IsLitter(name), in.take(file.Path, head):
		case strings.EqualFold(filepath.Ext(name), ".pdb"):
			in.symbols[strings.TrimPrefix(file.Name, "symbols"+string(filepath.Separator))] = file.Path
		case name == manifestName && trace.Exists(filepath.Dir(file.Path)):
			in.stored = append(in.stored, filepath.Dir(file.Path))
		case unreadKind(head) != "" && len(why) == 0:
			why = append(why, fmt.Sprintf("%s is %s.", file.Name, unreadKind(head)))
		}
	}
	if in.recordings()+len(in.stored) == before {
		return errors.New(strings.Join(slices.Concat([]string{path + " holds no .etl, .nettrace or .gcdump file."}, why, contents.Damage), " "))
	}
	return nil
}

// open returns the streams, earliest first. ETL files are taken for parts of one recording.
func (in *inputs) open() (sources []fileSource, err error) {
	if len(in.etls) > 0 {
		var file *etw.File
		if file, err = etw.Open(in.etls...); err == nil {
			sources = append(sources, file)
		}
	}
	for i := 0; i < len(in.nettraces) && err == nil; i++ {
		var file *eventpipe.File
		if file, err = eventpipe.Open(in.nettraces[i]); err == nil {
			sources = append(sources, file)
		}
	}
	for i := 0; i < len(in.bundles) && err == nil; i++ {
		var file *bundle.Bundle
		if file, err = bundle.Open(in.bundles[i]); err == nil {
			sources = append(sources, file)
		}
	}
	if err == nil {
		var all []*gcdump.Series
		all, err = gcdump.Open(in.dumps...)
		for _, series := range all {
			if sources = append(sources, series); series.Note() != "" {
				in.notes = append(in.notes, series.Note())
			}
		}
	}
	if err != nil && len(in.shown) > 0 {
		err = errors.New(strings.NewReplacer(in.shown...).Replace(err.Error()))
	}
	slices.SortStableFunc(sources, func(a, b fileSource) int { return a.Info().Start.Compare(b.Info().Start) })
	return sources, err
}

// keepSymbols copies the PDBs that came in archives to the trace, where symbolization looks for them.
func (in *inputs) keepSymbols(dir string) error {
	for name, from := range in.symbols {
		file, err := os.Open(from)
		if err == nil {
			err = errors.Join(storeSymbols(dir, name, file), file.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func storeSymbols(dir, name string, content io.Reader) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%q is not a usable file name", name)
	}
	to := filepath.Join(dir, "pdbs", name)
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, content)
	return errors.Join(err, target.Close())
}
