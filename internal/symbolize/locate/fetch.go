package locate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/schollz/progressbar/v3"

	"leaktrace/internal/safe/plain"
)

const (
	// DefaultPatience is how long a server may stay silent, before its answer or during it.
	DefaultPatience = 30 * time.Second
	// MaxDownload is above the largest PDBs, those of web browsers.
	MaxDownload = 16 << 30
)

// fetcher downloads from symbol servers.
type fetcher struct {
	progress io.Writer
	patience time.Duration
	// down remembers servers that gave no answer, so that each costs one wait and not one for every module.
	down map[string]error
}

func newFetcher(o Options) fetcher {
	return fetcher{o.Progress, cmp.Or(o.Patience, DefaultPatience), map[string]error{}}
}

// fetch asks for each spelling in turn. A store that may not be listed answers 403 for a file that it lacks.
func (f fetcher) fetch(ctx context.Context, p place, req Request) error {
	outcome := ErrNotFound
	for _, e := range req.entries(p.debuginfod) {
		if err := f.down[p.server.String()]; err != nil {
			return err
		}
		err := f.fetchPatiently(ctx, p, req, e)
		switch refusal, refused := errors.AsType[status](err); {
		case refusal == http.StatusNotFound:
		case refused:
			outcome = err
		default:
			return err
		}
	}
	return outcome
}

// status is an answer other than the file.
type status int

func (s status) Error() string { return fmt.Sprintf("answered %d %s", int(s), http.StatusText(int(s))) }

func (s status) passes() bool {
	return slices.Contains([]status{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, s)
}

// fetchPatiently waits out a passing condition, for as long as a server may stay silent.
func (f fetcher) fetchPatiently(ctx context.Context, p place, req Request, e entry) error {
	const tries = 5
	var last error
	waits := &backoff.ExponentialBackOff{InitialInterval: f.patience / 60, Multiplier: 2, MaxInterval: f.patience}
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		var retryAfter time.Duration
		last = f.fetchEntry(ctx, p, req, e, &retryAfter)
		switch refusal, _ := errors.AsType[status](last); {
		case !refusal.passes():
			return struct{}{}, nil
		case retryAfter > 0:
			return struct{}{}, &backoff.RetryAfterError{Duration: retryAfter}
		}
		return struct{}{}, last
	}, backoff.WithBackOff(waits), backoff.WithMaxTries(tries), backoff.WithMaxElapsedTime(f.patience))
	if refusal, _ := errors.AsType[status](last); refusal.passes() {
		f.down[p.server.String()] = last
	}
	return last
}

func (f fetcher) fetchEntry(ctx context.Context, p place, req Request, e entry, retryAfter *time.Duration) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(f.patience, func() { cancel(fmt.Errorf("timed out after %v of silence", f.patience)) })
	defer silence.Stop()

	response, err := get(ctx, p.server.JoinPath(url.PathEscape(e.folder), e.key, url.PathEscape(e.file)), req.Checksums)
	if err != nil {
		f.down[p.server.String()] = err
		return err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode != http.StatusOK:
		*retryAfter, _ = time.ParseDuration(response.Header.Get("Retry-After") + "s")
		return status(response.StatusCode)
	case response.ContentLength > MaxDownload:
		return fmt.Errorf("its file of %d bytes is over the limit of %d", response.ContentLength, int64(MaxDownload))
	}

	watch := io.Writer(heartbeat{silence, f.patience})
	if f.progress != nil {
		bar := progressbar.NewOptions64(response.ContentLength, progressbar.OptionSetWriter(f.progress),
			progressbar.OptionSetDescription(plain.Text(req.Name)), progressbar.OptionShowBytes(true),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
		defer func() { _ = bar.Finish() }()
		watch = io.MultiWriter(watch, bar)
	}
	return store(io.TeeReader(io.LimitReader(response.Body, MaxDownload), watch), p.folders[0], req)
}

// client sends no Referer, which would show a server's token to the place that it redirects to.
var client = &http.Client{CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
	const maxRedirects = 10
	if next.Header.Del("Referer"); len(earlier) >= maxRedirects {
		return fmt.Errorf("it redirected %d times", maxRedirects)
	}
	return nil
}}

func get(ctx context.Context, address *url.URL, checksums []string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	if len(checksums) > 0 {
		request.Header.Set("SymbolChecksum", strings.Join(checksums, ";"))
	}
	response, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return nil, withURL.Err // the URL may hold credentials
	}
	return response, err
}

// heartbeat puts off a time-out whenever bytes arrive.
type heartbeat struct {
	timer    *time.Timer
	patience time.Duration
}

func (h heartbeat) Write(p []byte) (int, error) {
	h.timer.Reset(h.patience)
	return len(p), nil
}

// store moves a download into the cache only once it is whole and accepted.
func store(body io.Reader, cache string, req Request) error {
	if err := os.MkdirAll(cache, 0o777); err != nil {
		return fmt.Errorf("the cache cannot be used: %w", err)
	}
	removeAbandoned(cache)
	file, err := os.CreateTemp(cache, downloadPattern)
	if err != nil {
		return fmt.Errorf("the cache cannot be used: %w", err)
	}
	defer os.Remove(file.Name())
	size, err := io.Copy(file, body)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("the download stopped after %d bytes: %w", size, err)
	}
	if err := offer(file.Name(), req); err != nil {
		return fmt.Errorf("its file was refused: %w", err)
	}
	// The file has served its purpose. If it cannot be kept, as when another process has just put it there, nothing is lost.
	folder, name := filepath.Join(cache, req.Name, req.Keys[0]), req.Name
	if isCabinet(file.Name()) {
		name = compressedName(name)
	}
	if os.MkdirAll(folder, 0o777) == nil {
		_ = os.Rename(file.Name(), filepath.Join(folder, name))
	}
	return nil
}

const downloadPattern = "download-*.tmp"

// removeAbandoned clears up after a process that was killed. A live download writes far more often.
func removeAbandoned(cache string) {
	names, _ := fs.Glob(os.DirFS(cache), downloadPattern)
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(cache, name)); err == nil && time.Since(info.ModTime()) > 10*time.Minute {
			_ = os.Remove(filepath.Join(cache, name))
		}
	}
}
