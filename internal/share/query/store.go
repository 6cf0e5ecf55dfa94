package query

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"leaktrace/internal/safe/scratch"
	"leaktrace/internal/share/fleet"
	"leaktrace/trace"
)

// store is a folder that has summaries. Its traces are opened only for a query that needs their tables.
type store struct {
	folder
	*fleet.Catalog
}

func openStore(dir string) (store, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return store{}, err
	}
	catalog, err := fleet.OpenCatalog(folder(absolute))
	return store{folder(absolute), catalog}, err
}

// folder is a fleet.Store.
type folder string

func (f folder) path(elements ...string) string {
	return filepath.Join(string(f), filepath.Join(elements...))
}

func (f folder) Read(name string) ([]byte, error) { return os.ReadFile(f.path(name)) }

func (f folder) List(name string) (names []string, err error) {
	entries, err := os.ReadDir(f.path(name))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// partitions lists the folders of a table that the filter may need.
func (f folder) partitions(table string, filter fleet.Filter) (paths []string, err error) {
	names, err := f.List(filepath.Join(fleet.Folder, table))
	for _, name := range names {
		if !filter.MayChooseIn(name) {
			continue
		}
		parts, err := f.List(filepath.Join(fleet.Folder, table, name))
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(parts, fleet.IsPart) {
			paths = append(paths, f.path(fleet.Folder, table, name))
		}
	}
	return paths, err
}

// openChosen opens the chosen traces of each store, once. A summary may have outlived its trace.
func (f *Fleet) openChosen() error {
	for ; f.storesOpened < len(f.stores); f.storesOpened++ {
		s := f.stores[f.storesOpened]
		for _, id := range s.IDs() {
			chosen, err := s.Chooses(f.Filter, id)
			if err == nil && chosen && filepath.IsLocal(id) && trace.Exists(s.path(id)) {
				err = f.open(s.path(id))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// partitions returns the folders of each summary table. The first holds the summaries of the traces that are in no store.
func (f *Fleet) partitions(ctx context.Context) (map[string][]string, error) {
	if err := f.checkAnyChosen(); err != nil {
		return nil, err
	}
	loose, err := f.summarizeLoose(ctx)
	if err != nil {
		return nil, err
	}
	folders := []folder{loose}
	for _, s := range f.stores {
		folders = append(folders, s.folder)
	}
	partitions := map[string][]string{}
	for _, table := range []string{fleet.Traces, fleet.Findings} {
		for _, dir := range folders {
			paths, err := dir.partitions(table, f.Filter)
			if err != nil {
				return nil, err
			}
			partitions[table] = append(partitions[table], paths...)
		}
	}
	return partitions, nil
}

// checkAnyChosen keeps a mistyped label from reading as a fleet with no leak.
func (f *Fleet) checkAnyChosen() error {
	if len(f.traces) > 0 {
		return nil
	}
	for _, s := range f.stores {
		for _, id := range s.IDs() {
			if chosen, err := s.Chooses(f.Filter, id); chosen || err != nil {
				return err
			}
		}
	}
	return f.errNoTrace()
}

func (f *Fleet) errNoTrace() error {
	if f.Filter.ChoosesAll() {
		return errors.New("there are only summaries here, and this query needs the traces themselves")
	}
	return fmt.Errorf("no trace matches %s", f.Filter)
}

func (f *Fleet) summarizeLoose(ctx context.Context) (folder, error) {
	var summary fleet.Summary
	for _, m := range f.traces {
		if slices.ContainsFunc(f.stores, func(s store) bool { return s.Has(m.Manifest().ID) }) {
			continue
		}
		if err := summary.Add(ctx, m.Reader, m.Manifest()); err != nil {
			return "", fmt.Errorf("%s: %w", m.path, err)
		}
	}
	dir, err := scratch.Dir()
	if err != nil {
		return "", err
	}
	f.scratch = append(f.scratch, dir)
	// The rows say on which day they began. The folder need only be one that the filter keeps.
	files, err := summary.Files(f.Filter.Since.Add(24*time.Hour), fleet.OwnPart("loose"))
	for _, file := range files {
		path := filepath.Join(dir, file.Name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, file.Data, 0o600))
	}
	return folder(dir), err
}
