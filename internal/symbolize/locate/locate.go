// Package locate finds symbol files in folders and on symbol servers.
package locate

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"leaktrace/internal/safe/scratch"
)

// maxListed bounds the search of one folder's tree, in case it is a whole disk.
const maxListed = 500_000

// ErrNotFound means that no place had a file of the name, and that nothing went wrong.
var ErrNotFound = errors.New("not found beside the module, beside the trace or on the symbol path")

// Options say where to look.
type Options struct {
	Path Path
	// Progress, if set, shows a bar for each download.
	Progress io.Writer
	// Patience is how long a server may stay silent. Zero means DefaultPatience.
	Patience time.Duration
}

// Locator searches a symbol path. It is not safe for concurrent use.
type Locator struct {
	places   []place
	listings map[listingKey]listing
	fetcher
}

// New returns a Locator. It touches no network.
func New(o Options) *Locator {
	return &Locator{places: o.Path.places, listings: map[listingKey]listing{}, fetcher: newFetcher(o)}
}

// Request describes a file.
type Request struct {
	// Name comes from a trace, and is checked before it is used.
	Name string
	// Keys are the names that a symbol store may give the folder of this build.
	Keys []string
	// LowerKeys are those of a store that files everything under Name in lower case.
	LowerKeys []string
	// Checksums are a PDB's, as "SHA256:HEX". NuGet's server wants them.
	Checksums []string
	// BuildID is set for an ELF file, for which only debuginfod servers are asked.
	BuildID string
	// Trees, with their subfolders, and then Folders are searched before the symbol path.
	Trees, Folders []string
	// Offline leaves the servers out.
	Offline bool
	// Use reads a candidate. An error refuses it, and the search goes on; ErrNotFound does so without a reason.
	Use func(file io.ReaderAt, size int64) error
}

// entry is where a store may keep a file.
type entry struct{ folder, key, file string }

// entries lists the usual spellings first.
func (r Request) entries(debuginfod bool) []entry {
	if debuginfod {
		return []entry{{"buildid", r.BuildID, "debuginfo"}}
	}
	var usual, lower, compressed []entry
	for _, key := range r.Keys {
		usual, compressed = append(usual, entry{r.Name, key, r.Name}), append(compressed, entry{r.Name, key, compressedName(r.Name)})
	}
	for _, key := range r.LowerKeys {
		if e := (entry{strings.ToLower(r.Name), key, strings.ToLower(r.Name)}); !slices.Contains(usual, e) {
			lower = append(lower, e)
		}
	}
	return slices.Concat(usual, lower, compressed)
}

// Find offers candidates to req.Use until it takes one, and otherwise says why each was refused.
// It tries every folder before any server.
func (l *Locator) Find(ctx context.Context, req Request) error {
	if !safeName(req.Name) || req.BuildID != "" && !safeName(req.BuildID) {
		return fmt.Errorf("%q is not a usable file name", req.Name)
	}
	var reasons []string
	tried := map[string]bool{}
	for path := range l.candidates(req) {
		absolute, _ := filepath.Abs(path)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || tried[absolute] {
			continue
		}
		tried[absolute] = true
		err := offer(path, req)
		if err == nil {
			return nil
		}
		if !errors.Is(err, ErrNotFound) {
			reasons = append(reasons, fmt.Sprintf("%s was refused: %v", path, err))
		}
	}
	for _, p := range l.places {
		if p.server == nil || req.Offline || p.debuginfod != (req.BuildID != "") {
			continue
		}
		err := l.fetch(ctx, p, req)
		if err == nil {
			return nil
		}
		if !errors.Is(err, ErrNotFound) {
			reasons = append(reasons, fmt.Sprintf("%s: %v", redact(p.server.String()), err))
		}
	}
	if len(reasons) == 0 {
		return ErrNotFound
	}
	const maxReasons = 3
	return errors.New(strings.Join(reasons[max(0, len(reasons)-maxReasons):], "; "))
}

func offer(path string, req Request) error {
	if isCabinet(path) {
		dir, err := scratch.Dir()
		if err != nil {
			return err
		}
		defer scratch.Remove(dir)
		if path, err = expandFile(path, dir); err != nil {
			return err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return req.Use(file, info.Size())
}

func (l *Locator) candidates(req Request) iter.Seq[string] {
	places := slices.Concat([]place{{folders: req.Trees, deep: true}, {folders: req.Folders}}, l.places)
	return func(yield func(string) bool) {
		for _, p := range places {
			for _, folder := range p.folders {
				// An ELF debug file that the user names may be called anything.
				if req.BuildID != "" && isELF(folder) && !yield(folder) {
					return
				}
				// Try the exact spots first, to spare listing a large store.
				for _, e := range req.entries(false) {
					if !yield(filepath.Join(folder, e.folder, e.key, e.file)) {
						return
					}
				}
				files, name := l.list(folder, p.deep), strings.ToLower(req.Name)
				for _, path := range slices.Concat(files[name], files[compressedName(name)], files[strings.TrimSuffix(name, ".pdb")+".pdz"]) {
					if !yield(path) {
						return
					}
				}
			}
		}
	}
}

func isELF(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := elf.Open(path)
	return err == nil && f.Close() == nil
}

// listing holds paths by their file's name in lower case, since Windows records names in any case.
type listing map[string][]string

type listingKey struct {
	folder string
	deep   bool
}

// list indexes a folder, nearest files first. Given a file, it lists that alone.
func (l *Locator) list(root string, deep bool) listing {
	key := listingKey{root, deep}
	if files, known := l.listings[key]; known {
		return files
	}
	files := listing{strings.ToLower(filepath.Base(root)): {root}}
	for folders, listed := []string{root}, 0; len(folders) > 0 && listed < maxListed; folders = folders[1:] {
		entries, _ := os.ReadDir(folders[0]) // what cannot be listed has no candidates
		listed += len(entries)
		for _, entry := range entries {
			name, path := strings.ToLower(entry.Name()), filepath.Join(folders[0], entry.Name())
			if !entry.IsDir() {
				files[name] = append(files[name], path)
			} else if deep {
				folders = append(folders, path)
			}
		}
	}
	l.listings[key] = files
	return files
}
