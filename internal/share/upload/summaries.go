package upload

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"leaktrace/internal/share/fleet"
	"leaktrace/internal/share/views"
	"leaktrace/trace"
)

// summarize stores a trace's summaries, each in a file of its own so that no two uploads touch the same one.
// Rights that reach only as far as the trace's folder still get the trace there.
func (u *uploader) summarize(ctx context.Context, r *trace.Reader, sums checksums) error {
	if u.isMerged(ctx, r.Manifest(), sums) {
		return nil
	}
	files, err := fleet.Summarize(ctx, r, u.options.Redactor)
	if err != nil {
		return err
	}
	for _, file := range files {
		o, err := prepareShared(ctx, file)
		if err == nil {
			_, err = u.putInto(ctx, u.root, o)
		}
		if isDenied(err) {
			u.options.warn("the trace's summary was refused, so `leaktrace index` must add it: %v", err)
			return nil
		} else if err != nil {
			return err
		}
	}
	for _, file := range viewFiles(u.to, u.options.Redactor != nil || r.Manifest().Redacted) {
		u.offer(ctx, file)
	}
	return nil
}

// isMerged is true if the store has the trace just as it is, and has merged that day's summaries. Sending its own again would double its rows.
func (u *uploader) isMerged(ctx context.Context, m trace.Manifest, sums checksums) bool {
	list := sumOf(sums.encode())
	if same, _ := u.store.holds(ctx, checksumsName, list); !same {
		return false
	}
	_, parts, _ := u.root.sub(fleet.Partition(fleet.Traces, m.Start)).list(ctx)
	return slices.ContainsFunc(parts, fleet.IsMerged)
}

// offer stores a file unless there is one. It may lose to another upload, and the next one tries again, so failure is no matter.
func (u *uploader) offer(ctx context.Context, file fleet.File) {
	once := *u.root
	once.Retries = 0
	if _, err := once.stat(ctx, file.Name); err == nil {
		return
	}
	if o, err := prepareShared(ctx, file); err == nil {
		o.onlyIfAbsent = true
		_ = once.write(ctx, o)
	}
}

func prepareShared(ctx context.Context, file fleet.File) (outgoing, error) {
	o, err := prepare(ctx, file.Name, inMemory(file.Data))
	o.shared = true
	return o, err
}

func viewFiles(at Location, redacted bool) []fleet.File {
	forDuckDB, forSpark := at.forEngines(redacted)
	summaries, traces := views.SparkStore(forSpark)
	return []fleet.File{
		{Name: "views.sql", Data: []byte(views.DuckDBStore(forDuckDB).String())},
		{Name: "views-spark.sql", Data: []byte(summaries.String())},
		{Name: "views-spark-traces.sql", Data: []byte(traces.String())},
	}
}

// forEngines spells a store's place as DuckDB and Spark do. Redaction leaves out a folder's path, which may name a user.
func (l Location) forEngines(redacted bool) (forDuckDB, forSpark string) {
	if l.url == nil {
		absolute, err := filepath.Abs(l.folder)
		if redacted || err != nil {
			return ".", "."
		}
		return filepath.ToSlash(absolute), "file:/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/")
	}
	place := l.url.Host + l.url.Path
	switch l.url.Scheme {
	case "s3":
		return "s3://" + place, "s3a://" + place
	case "gs":
		return "gs://" + place, "gs://" + place
	case "azblob":
		return "az://" + place, "wasbs://" + l.url.Host + "@ACCOUNT.blob.core.windows.net" + l.url.Path
	}
	container, folder, _ := strings.Cut(strings.TrimPrefix(l.url.Path, "/"), "/")
	return "az://" + place, strings.TrimSuffix("wasbs://"+container+"@"+l.url.Host+"/"+folder, "/")
}

// summaryReader is a fleet.Store.
type summaryReader struct {
	ctx context.Context
	*store
}

func (r summaryReader) Read(name string) ([]byte, error) { return r.readAll(r.ctx, name) }

func (r summaryReader) List(folder string) ([]string, error) {
	folders, files, err := r.sub(folder).list(r.ctx)
	if isAbsent(err) {
		return nil, nil
	}
	return slices.DeleteFunc(append(folders, files...), func(name string) bool { return !safeFolderName(name) }), err
}
