package upload

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"leaktrace/internal/safe/scratch"
	"leaktrace/internal/share/fleet"
	"leaktrace/trace"
)

// Indexed counts what Index did.
type Indexed struct {
	// Added counts the traces that got a summary, and Merged the files of summaries that were merged away.
	Traces, Added, Merged int
}

// Index summarizes each whole trace in a store that has no summary, merges each day's summaries into one file, and
// rewrites the views. It changes no trace. Uploads may go on meanwhile, and a run that was cut short can be repeated.
func Index(ctx context.Context, at Location, options Options) (done Indexed, err error) {
	s, err := open(ctx, at, options)
	if err != nil {
		return done, err
	}
	if _, err := s.stat(ctx, manifestName); err == nil {
		return done, fmt.Errorf("%s is one trace: name the folder that holds the traces", at)
	}
	names, _, err := s.list(ctx)
	if err != nil {
		return done, err
	}
	x := &indexer{store: s}
	if x.catalog, err = fleet.OpenCatalog(summaryReader{ctx, s}); err != nil {
		return done, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == fleet.Folder || x.catalog.Has(name) || !safeFolderName(name) })
	added, failures := x.addAll(ctx, names)
	done = Indexed{Traces: len(x.catalog.IDs()) + added, Added: added}
	if done.Traces == 0 {
		return done, errors.Join(failures, fmt.Errorf("%s holds no whole trace: give the URL that upload was given", at))
	}
	for _, file := range viewFiles(at, false) {
		if err := s.putShared(ctx, file); err != nil {
			return done, errors.Join(failures, err)
		}
	}
	done.Merged, err = x.mergeAll(ctx)
	return done, errors.Join(failures, err)
}

type indexer struct {
	*store
	catalog *fleet.Catalog
}

func (s *store) putShared(ctx context.Context, file fleet.File) error {
	o, err := prepareShared(ctx, file)
	if err != nil {
		return err
	}
	return s.write(ctx, o)
}

// addAll does not let a damaged trace keep the others from their summaries.
func (x *indexer) addAll(ctx context.Context, names []string) (added int, failures error) {
	progress := meter{total: int64(len(names)), report: x.Progress}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelFiles)
	for _, name := range names {
		group.Go(func() error {
			if ctx.Err() != nil {
				return nil
			}
			isNew, err := x.add(ctx, name)
			mu.Lock()
			defer mu.Unlock()
			progress.add(1)
			if failures = errors.Join(failures, err); isNew {
				added++
			}
			return nil
		})
	}
	_ = group.Wait()
	return added, errors.Join(failures, ctx.Err())
}

func (x *indexer) add(ctx context.Context, name string) (isNew bool, err error) {
	from := x.sub(name)
	var m trace.Manifest
	switch err := from.readJSON(ctx, manifestName, &m); {
	case isAbsent(err), err == nil && (m.Parts == nil || x.catalog.Has(m.ID)):
		return false, nil
	case err != nil:
		return false, err
	case !safeFolderName(m.ID):
		return false, fmt.Errorf("%s is damaged: its id %q cannot name a file", from.at.child(manifestName), m.ID)
	}
	files, err := summarizeStored(ctx, from)
	if err != nil {
		return false, fmt.Errorf("%s has no summary: %w", from.at, err)
	}
	for _, file := range files {
		if err := x.putShared(ctx, file); err != nil {
			return false, err
		}
	}
	return true, nil
}

// summarizeStored fetches a trace whole, since the findings of an older one have to be worked out again.
func summarizeStored(ctx context.Context, s *store) ([]fleet.File, error) {
	dir := s.at.folder
	if s.at.url != nil {
		var err error
		if dir, err = scratch.Dir(); err != nil {
			return nil, err
		}
		defer scratch.Remove(dir)
		s.Progress = nil
		if err := downloadTrace(ctx, s, dir, func(Result) {}); err != nil {
			return nil, err
		}
	}
	r, err := trace.Open(dir)
	if err != nil {
		return nil, err
	}
	return fleet.Summarize(ctx, r, nil)
}

func (x *indexer) mergeAll(ctx context.Context) (merged int, failures error) {
	for _, table := range []string{fleet.Findings, fleet.Traces} {
		folder := path.Join(fleet.Folder, table)
		partitions, err := summaryReader{ctx, x.store}.List(folder)
		if err != nil {
			return merged, err
		}
		for _, partition := range partitions {
			if fleet.IsPartition(partition) && ctx.Err() == nil {
				n, err := x.merge(ctx, table, path.Join(folder, partition))
				merged, failures = merged+n, errors.Join(failures, err)
			}
		}
	}
	return merged, errors.Join(failures, ctx.Err())
}

// merge writes the new file before it deletes any, and deletes only what it has read.
func (x *indexer) merge(ctx context.Context, table, partition string) (merged int, err error) {
	names, err := summaryReader{ctx, x.store}.List(partition)
	names = slices.DeleteFunc(names, func(name string) bool { return !fleet.IsPart(name) })
	if err != nil || len(names) < 2 {
		return 0, err
	}
	folder, parts := x.sub(partition), map[string][]byte{}
	var mu sync.Mutex
	err = eachAtOnce(ctx, names, func(ctx context.Context, name string) error {
		data, err := folder.readAll(ctx, name)
		mu.Lock()
		defer mu.Unlock()
		parts[name] = data
		return err
	})
	if err != nil {
		return 0, err
	}
	name, data, err := fleet.Merge(table, parts)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", folder.at, err)
	}
	if err := x.putShared(ctx, fleet.File{Name: path.Join(partition, name), Data: data}); err != nil {
		return 0, err
	}
	return len(names), eachAtOnce(ctx, names, func(ctx context.Context, name string) error {
		// An upload may have replaced it meanwhile.
		read := sumOf(parts[name])
		if same, err := folder.holds(ctx, name, read); !same {
			return err
		}
		return folder.remove(ctx, name)
	})
}

func eachAtOnce(ctx context.Context, names []string, do func(ctx context.Context, name string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for _, name := range names {
		group.Go(func() error { return do(ctx, name) })
	}
	return group.Wait()
}
