package agent

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"leaktrace/correlate"
	"leaktrace/internal/safe/private"
	"leaktrace/trace"
)

const progressPeriod = 250 * time.Millisecond

// Import turns .etl, .nettrace and .gcdump files, or archives of them, into one trace. If ctx
// ends first, it keeps what was read, marked incomplete, and returns ctx's cause.
func Import(ctx context.Context, files []string, options Options) error {
	if err := private.CheckEmpty(options.Dir); err != nil {
		return err
	}
	if err := private.CheckWritable(options.Dir); err != nil {
		return err
	}
	in := newInputs()
	defer in.close()
	if err := in.addAll(ctx, files); err != nil {
		return err
	}
	return in.importWith(ctx, options)
}

func (in *inputs) importWith(ctx context.Context, options Options) error {
	if len(in.stored) > 0 && (in.recordings() == 0 || len(in.given) > 1) {
		archive := strings.TrimSuffix(strings.NewReplacer(in.shown...).Replace(in.stored[0]+string(filepath.Separator)), string(filepath.Separator))
		return fmt.Errorf("%s holds a stored trace, which needs no import: use `leaktrace report`", strings.TrimSuffix(archive, ": "))
	}
	s := newStore(options, trace.Manifest{})
	s.fromFiles = true
	err := s.importAll(ctx, in)
	if s.writer != nil {
		err = cmp.Or(err, in.keepSymbols(options.Dir))
	}
	return cmp.Or(s.finish(ctx), err)
}

func (s *store) importAll(ctx context.Context, in *inputs) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if s.options.Progress != nil {
		helpers.Go(func() { every(ctx, progressPeriod, func() { s.options.Progress(s.status()) }) })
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
	s.manifest.Inputs, s.manifest.Warnings, s.cut = in.given, slices.Concat(in.damage, in.notes), len(in.damage) > 0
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
