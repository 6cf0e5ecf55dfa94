package agent

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"leaktrace/correlate"
	"leaktrace/internal/safe/private"
	"leaktrace/trace"
)

const progressPeriod = 250 * time.Millisecond

// Import turns .etl and .nettrace files, or zips of them, into one trace. If ctx
// ends first, it keeps what was read, marked incomplete, and returns ctx's cause.
func Import(ctx context.Context, files []string, options Options) error {
	if len(files) == 0 {
		return errors.New("no file to import")
	}
	if err := private.CheckEmpty(options.Dir); err != nil {
		return err
	}
	var in inputs
	defer func() { _ = os.RemoveAll(in.scratch) }()
	s := newStore(options, trace.Manifest{})
	err := s.importAll(ctx, files, &in)
	if s.writer != nil {
		err = cmp.Or(err, in.keepSymbols(options.Dir))
	}
	return cmp.Or(s.finish(ctx), err)
}

func (s *store) importAll(ctx context.Context, files []string, in *inputs) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if s.options.Progress != nil {
		helpers.Go(func() { every(ctx, progressPeriod, func() { s.options.Progress(s.status()) }) })
	}
	for _, file := range files {
		if err := in.add(ctx, file); err != nil {
			return err
		}
	}
	sources, err := in.open()
	defer func() {
		for _, source := range sources {
			_ = source.Close()
		}
	}()
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.manifest.Inputs, s.manifest.Warnings, s.cut = in.given, append(in.damage, in.notes...), len(in.damage) > 0
	s.mu.Unlock()
	// Checkpoints close parts and notice a full disk. They cost time, so they are rarer than when recording.
	helpers.Go(func() { stop(s.keepSafe(ctx, 5*time.Second, func() {})) })
	for _, source := range sources {
		if err := s.Consume(ctx, source, correlate.Scope{}); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}
