package main

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/monitor/notify"
	"leaktrace/internal/safe/scratch"
	"leaktrace/internal/share/upload"
	"leaktrace/trace"
)

// prepareOutlets sets up what leaves the machine.
func (w *watchCommand) prepareOutlets() (err error) {
	to := &w.plan
	if to.Redactor, err = w.openRedactor(); err != nil {
		return err
	}
	if w.webhook != "" {
		if to.Webhook, err = notify.Parse(w.webhook); err != nil {
			return exitError{statusUsage, err}
		}
	}
	if w.url == "" {
		return nil
	}
	store, err := parseStoreURL(w.url)
	to.PlaceOf = store.PlaceOf
	to.Upload = func(ctx context.Context, r *trace.Reader) (string, error) {
		reports, err := w.reportsToUpload(ctx, r)
		if err != nil {
			return "", err
		}
		warn := func(message string) { to.Log.Warn(message) }
		result, err := upload.Upload(ctx, r, store, upload.Options{Redactor: to.Redactor, Reports: reports, Warn: warn})
		return result.Path, err
	}
	return err
}

// reportsToUpload reads those beside the trace, which a full disk may have kept from being written.
func (w *watchCommand) reportsToUpload(ctx context.Context, r *trace.Reader) (map[string][]byte, error) {
	if w.plan.Redactor != nil {
		return w.redactedReports(ctx, r)
	}
	reports := map[string][]byte{}
	for _, f := range watchFormats() {
		report, err := os.ReadFile(r.Dir() + f.extension)
		if err == nil {
			reports["report"+f.extension] = report
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return reports, nil
}

func (w *watchCommand) redactedReports(ctx context.Context, r *trace.Reader) (map[string][]byte, error) {
	dir, err := scratch.Dir()
	if err != nil {
		return nil, err
	}
	defer scratch.Remove(dir)
	result, err := w.analyseCopy(ctx, r, dir, w.plan.Redactor, analyze.Options{Detail: describe.Listed, Path: r.Manifest().ID})
	if err != nil {
		return nil, err
	}
	reports := map[string][]byte{}
	for _, f := range watchFormats() {
		var report bytes.Buffer
		if err := f.write(&report, result, formatOptions{}); err != nil {
			return nil, err
		}
		reports["report"+f.extension] = report.Bytes()
	}
	return reports, nil
}
