package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"leaktrace/etw"
	"leaktrace/event"
	"leaktrace/internal/source/dotnet/eventpipe"
	"leaktrace/internal/source/dotnet/gcdump"
	"leaktrace/internal/source/unpack"
	"leaktrace/internal/source/windows/bundle"
)

// inputs is the files of an import, told apart by content.
type inputs struct {
	// given holds the absolute paths of the files that the user named.
	given                           []string
	etls, nettraces, bundles, dumps []string
	// symbols maps a name inside a zip to where that PDB was unpacked.
	symbols       map[string]string
	damage, notes []string
	// scratch is made for the first zip.
	scratch string
	zips    int
	// shown names an unpacked file as the user knows it.
	shown []string
}

type fileSource interface {
	event.Source
	io.Closer
}

func readHead(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder: name the files in it, or if it is a trace, use `leaktrace report`", path)
	}
	return io.ReadAll(io.LimitReader(file, 512))
}

func (in *inputs) add(ctx context.Context, path string) error {
	absolute, err := filepath.Abs(path)
	if err != nil || slices.Contains(in.given, absolute) {
		return err
	}
	in.given = append(in.given, absolute)
	head, err := readHead(path)
	switch {
	case err != nil:
		return err
	case len(head) == 0:
		return fmt.Errorf("%s is empty: the recording or the copy did not finish", path)
	case unpack.IsZip(head):
		return in.addZip(ctx, path)
	case !in.take(path, head):
		return fmt.Errorf("%s is not a trace: leaktrace reads .etl and .nettrace files, and zips of them", path)
	}
	return nil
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

func (in *inputs) addZip(ctx context.Context, path string) (err error) {
	if in.scratch == "" {
		if in.scratch, err = os.MkdirTemp("", "leaktrace-"); err != nil {
			return err
		}
		in.symbols = map[string]string{}
	}
	in.zips++
	dir := filepath.Join(in.scratch, strconv.Itoa(in.zips))
	in.shown = append(in.shown, dir+string(filepath.Separator), path+": ")
	contents, err := unpack.Zip(ctx, path, dir)
	if err != nil {
		return err
	}
	in.damage = append(in.damage, contents.Damage...)
	found := false
	for _, name := range contents.Files {
		file := filepath.Join(dir, name)
		head, err := readHead(file)
		switch {
		case err != nil:
			return err
		case in.take(file, head):
			found = true
		case strings.EqualFold(filepath.Ext(name), ".pdb"):
			in.symbols[strings.TrimPrefix(name, "symbols"+string(filepath.Separator))] = file
		case filepath.Base(name) == "manifest.json":
			return fmt.Errorf("%s holds a stored trace, which needs no import: use `leaktrace report`", path)
		}
	}
	if !found {
		return errors.New(strings.Join(append([]string{path + " holds no .etl or .nettrace file."}, contents.Damage...), " "))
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
	if err != nil && in.zips > 0 {
		err = errors.New(strings.NewReplacer(in.shown...).Replace(err.Error()))
	}
	slices.SortStableFunc(sources, func(a, b fileSource) int { return a.Info().Start.Compare(b.Info().Start) })
	return sources, err
}

// keepSymbols copies the PDBs that came in zips to the trace, where symbolization looks for them.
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
