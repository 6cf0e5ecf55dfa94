package upload

import (
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/table"
	"leaktrace/trace"
)

const somePart = "processes/part-000001.parquet"

// uploaded returns a trace, the folder that it was uploaded to, and its place there.
func uploaded(t *testing.T) (r *trace.Reader, store Location, path string) {
	r, store = newTrace(t), Location{folder: oddFolder(t)}
	return r, store, must(Upload(t.Context(), r, store, Options{})).Path
}

func TestFolder(t *testing.T) {
	roundTrip(t, oddFolder(t), false)
	roundTrip(t, "file:///"+(&url.URL{Path: strings.TrimPrefix(filepath.ToSlash(oddFolder(t)), "/")}).EscapedPath(), false)
}

func TestInterruptedUploadHasNoManifestAndResumes(t *testing.T) {
	for name, options := range map[string]Options{"plain": {}, "redacted": redacting(t)} {
		t.Run(name, func(t *testing.T) {
			r, store := newTrace(t), Location{folder: oddFolder(t)}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			interrupted := options
			interrupted.Progress = func(done, total int64) {
				if done > total/2 {
					cancel()
				}
			}
			cut, err := Upload(ctx, r, store, interrupted)
			there := contents(cut.Path)
			if _, sealed := there[manifestName]; !errors.Is(err, context.Canceled) || sealed || len(there) == 0 {
				t.Fatalf("got %v and %v", err, there)
			}
			if rest := must(Upload(t.Context(), r, store, options)); rest.Present != len(there) || !rest.Whole {
				t.Errorf("%d files were there, and the rest gave %+v", len(there), rest)
			}
		})
	}
}

func TestRedactedUpload(t *testing.T) {
	r, store := newTrace(t), Location{folder: oddFolder(t)}
	before := contents(r.Dir())
	must(Upload(t.Context(), r, store, redacting(t)))
	if diff := cmp.Diff(before, contents(r.Dir())); diff != "" {
		t.Errorf("the local trace changed:\n%s", diff)
	}
	dir := oddFolder(t)
	must(fetch(t, store.child(r.Manifest().ID), dir))
	for name := range contents(dir) {
		if strings.Contains(string(must(os.ReadFile(filepath.Join(dir, name)))), "secret") {
			t.Errorf("%s holds a secret", name)
		}
	}
	var process table.Process
	copied := must(trace.Open(dir))
	check(trace.Scan(copied, func(row *table.Process) { process = *row }))
	if process.Name != "orders.exe" || !strings.HasPrefix(process.CommandLine, "~") || !copied.Manifest().Redacted {
		t.Errorf("got %+v in %+v", process, copied.Manifest())
	}
	_, err := Upload(t.Context(), r, store, Options{})
	wantError(t, err, "holds a redacted copy")
}

func TestRedactingOntoTheTraceItselfIsRefused(t *testing.T) {
	r, store, path := uploaded(t)
	_, err := Upload(t.Context(), must(trace.Open(path)), store, redacting(t))
	wantError(t, err, "holds an unredacted copy")
	wantSameFiles(t, r.Dir(), path)
}

func TestOnlyTheTraceIsSent(t *testing.T) {
	r, store, path := uploaded(t)
	for _, name := range []string{"report.html", "processes/.1.tmp", "notes/a.txt", "notes/b/part-000001.parquet"} {
		write(filepath.Join(r.Dir(), name), "mine")
	}
	if got := must(Upload(t.Context(), r, store, Options{})); got.Files != 0 {
		t.Errorf("sent %v", contents(path))
	}
}

func TestAnIDCannotLeaveTheStore(t *testing.T) {
	dir := oddFolder(t)
	check(must(trace.Create(dir, trace.Manifest{ID: "../out"})).Close(trace.Manifest{}))
	_, err := Upload(t.Context(), must(trace.Open(dir)), Location{folder: oddFolder(t)}, Options{})
	wantError(t, err, "cannot name a folder")
	_, err = fetch(t, Location{folder: dir}, "")
	wantError(t, err, "cannot name a folder")
}

func TestDownloadSkipsUnfinishedAndDamagedTraces(t *testing.T) {
	good, store, _ := uploaded(t)
	unfinished := must(Upload(t.Context(), newTrace(t), store, Options{})).Path
	check(os.Remove(filepath.Join(unfinished, manifestName)))
	damaged := newTrace(t)
	part := filepath.Join(must(Upload(t.Context(), damaged, store, Options{})).Path, somePart)
	write(part, strings.Replace(string(must(os.ReadFile(part))), "PAR1", "PAR2", 1))

	dir := oddFolder(t)
	results, err := fetch(t, store, dir)
	wantError(t, err, "does not match its checksum")
	wantSameFiles(t, good.Dir(), filepath.Join(dir, good.Manifest().ID))
	if len(results) != 2 || !slices.Contains(results, Result{Path: unfinished}) {
		t.Errorf("got %+v", results)
	}
	partial := contents(filepath.Join(dir, damaged.Manifest().ID))
	if partial[manifestName].Size+partial[somePart].Size != 0 {
		t.Errorf("the damaged trace left %v", partial)
	}
	_, err = fetch(t, Location{folder: unfinished}, oddFolder(t))
	wantError(t, err, "has no manifest.json yet")

	must(Upload(t.Context(), damaged, store, Options{}))
	present := 0
	for _, r := range must(fetch(t, store, dir)) {
		present += r.Present
	}
	if want := len(partial) + len(contents(good.Dir())); present != want {
		t.Errorf("resuming found %d files, want %d", present, want)
	}
	wantSameFiles(t, damaged.Dir(), filepath.Join(dir, damaged.Manifest().ID))
}

func TestDownloadUpdatesItsOwnFilesAndKeepsChangedOnes(t *testing.T) {
	r, store, path := uploaded(t)
	dir := oddFolder(t)
	must(fetch(t, Location{folder: path}, dir))
	const pdb = "pdbs/orders v2+é.pdb"
	write(filepath.Join(r.Dir(), pdb), "newer")
	must(Upload(t.Context(), r, store, Options{}))
	write(filepath.Join(dir, somePart), "mine")
	var warning string
	check(Download(t.Context(), Location{folder: path}, dir, Options{Warn: func(s string) { warning = s }}, func(Result) {}))
	got := string(must(os.ReadFile(filepath.Join(dir, pdb)))) + " " + string(must(os.ReadFile(filepath.Join(dir, somePart))))
	if got != "newer mine" || !strings.Contains(warning, "is kept") {
		t.Errorf("got %q and the warning %q", got, warning)
	}
}

func TestDownloadRefusesAFolderThatHoldsAnythingElse(t *testing.T) {
	_, store, path := uploaded(t)
	_, _, otherTrace := uploaded(t)
	notes := oddFolder(t)
	write(filepath.Join(notes, "notes.txt"), "mine")
	for _, dir := range []string{notes, otherTrace} {
		before := contents(dir)
		for _, from := range []Location{store, {folder: path}} {
			_, err := fetch(t, from, dir)
			wantError(t, err, "choose another")
		}
		if diff := cmp.Diff(before, contents(dir)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestDownloadWritesNothingOutsideItsFolder(t *testing.T) {
	_, _, path := uploaded(t)
	for _, name := range []string{"../out", "a/../../out", "/out", `..\out`, "C:out", "a.pdb:stream", ".", "", "Checksums.JSON"} {
		sums := contents(path)
		sums[name] = sums[somePart]
		write(filepath.Join(path, checksumsName), string(sums.encode()))
		parent := t.TempDir()
		_, err := fetch(t, Location{folder: path}, filepath.Join(parent, "trace"))
		wantError(t, err, "cannot be a file of a trace")
		if left := must(os.ReadDir(parent)); len(left) > 0 {
			t.Errorf("%q left %v", name, left)
		}
	}
}

func TestDownloadOfWhatWasNotUploaded(t *testing.T) {
	_, err := fetch(t, Location{folder: t.TempDir()}, oddFolder(t))
	wantError(t, err, "holds no whole trace")
	_, err = fetch(t, Location{folder: newTrace(t).Dir()}, oddFolder(t))
	wantError(t, err, "has no checksums.json")
}
