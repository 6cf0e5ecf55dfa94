package locate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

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

func (f fetcher) fetch(ctx context.Context, p place, req Request) error {
	for _, key := range req.Keys {
		if err := f.down[p.server.String()]; err != nil {
			return err
		}
		if err := f.fetchKey(ctx, p, req, key); !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return ErrNotFound
}

func (f fetcher) fetchKey(ctx context.Context, p place, req Request, key string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(f.patience, func() { cancel(fmt.Errorf("timed out after %v of silence", f.patience)) })
	defer silence.Stop()

	name := url.PathEscape(req.Name)
	address := p.server.JoinPath(name, key, name)
	if p.debuginfod {
		address = p.server.JoinPath("buildid", key, "debuginfo")
	}
	response, err := get(ctx, address)
	if err != nil {
		f.down[p.server.String()] = err
		return err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotFound:
		return ErrNotFound
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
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
	return store(io.TeeReader(io.LimitReader(response.Body, MaxDownload), watch), p.folders[0], req, key)
}

func get(ctx context.Context, address *url.URL) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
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
func store(body io.Reader, cache string, req Request, key string) error {
	if err := os.MkdirAll(cache, 0o777); err != nil {
		return fmt.Errorf("the cache cannot be used: %w", err)
	}
	file, err := os.CreateTemp(cache, "download-*.tmp")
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
	folder := filepath.Join(cache, req.Name, key)
	if os.MkdirAll(folder, 0o777) == nil {
		_ = os.Rename(file.Name(), filepath.Join(folder, req.Name))
	}
	return nil
}
