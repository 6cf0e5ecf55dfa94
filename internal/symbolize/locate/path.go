package locate

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leaktrace/internal/safe/private"
)

// place is one element of a symbol path.
type place struct {
	// folders are searched in order. Any of them may be laid out as a symbol store.
	folders []string
	// deep asks for their subfolders too.
	deep bool
	// server, if set, is asked last, and what it sends is kept in the first folder.
	server *url.URL
	// debuginfod marks a server that files ELF debug files by build id.
	debuginfod bool
}

// Path is the places to search, in order. It is built from text in the syntax of
// _NT_SYMBOL_PATH: folders, srv*CACHE*URL and cache*FOLDER, between semicolons.
type Path struct {
	places []place
	// cache serves the later servers that name none.
	cache string
}

// Add appends what the user gave for this command. Its folders must exist, and are searched with their subfolders.
func (p *Path) Add(text string) error { return p.parse(text, true) }

// Inherit appends a standing setting, whose folders may be absent or vast.
func (p *Path) Inherit(text string) error { return p.parse(text, false) }

// InheritDebuginfod appends the servers of DEBUGINFOD_URLS, which stand between spaces.
func (p *Path) InheritDebuginfod(urls string) error {
	for text := range strings.FieldsSeq(urls) {
		// The list may also hold settings, such as ima:enforcing.
		if !isURL(text) {
			continue
		}
		places, err := parseStores([]string{text}, defaultCache())
		if err != nil {
			return err
		}
		places[0].debuginfod = true
		p.places = append(p.places, places[0])
	}
	return nil
}

func (p *Path) parse(text string, given bool) error {
	places, cache := slices.Clone(p.places), p.cache
	for element := range strings.SplitSeq(text, ";") {
		element = strings.Trim(element, `" `)
		parts := strings.Split(element, "*")
		switch kind := strings.ToLower(parts[0]); {
		case element == "":
			continue
		case len(parts) > 1 && kind == "cache":
			cache = cmp.Or(parts[1], defaultCache())
			places = append(places, place{folders: []string{cache}})
			continue
		case len(parts) > 1 && kind == "srv":
			parts = parts[1:]
		case len(parts) > 2 && kind == "symsrv": // followed by the name of a DLL
			parts = parts[2:]
		case !isURL(element):
			if _, err := os.Stat(element); given && err != nil {
				return fmt.Errorf("%s does not exist: give a folder, a file or srv*CACHE*URL", redact(element))
			}
			places = append(places, place{folders: []string{element}, deep: given})
			continue
		}
		stores, err := parseStores(parts, cmp.Or(cache, defaultCache()))
		if err != nil {
			return err
		}
		places = append(places, stores...)
	}
	p.places, p.cache = places, cache
	return nil
}

// parseStores reads a chain of stores, nearest first.
func parseStores(stores []string, cache string) ([]place, error) {
	var places []place
	var folders []string
	for _, store := range stores {
		if !isURL(store) {
			folders = append(folders, cmp.Or(store, cache))
			continue
		}
		server, err := url.Parse(store)
		if err != nil || server.Host == "" {
			return nil, fmt.Errorf("%s is not the URL of a symbol server", redact(store))
		}
		if len(folders) == 0 {
			folders = []string{cache}
		}
		places = append(places, place{folders: folders, server: server})
	}
	if len(places) == 0 {
		places = []place{{folders: folders}}
	}
	return places, nil
}

func isURL(s string) bool {
	s = strings.ToLower(s)
	return strings.HasPrefix(s, "http://") || strings.HasPrefix(s, "https://")
}

// redact drops the credentials and the query from anything that holds a URL.
func redact(s string) string {
	scheme, rest, found := strings.Cut(s, "://")
	if !found {
		return s
	}
	rest, _, _ = strings.Cut(rest, "?")
	return scheme + "://" + rest[strings.LastIndex(rest, "@")+1:]
}

func defaultCache() string {
	base, err := private.CacheDir()
	if err != nil {
		base = filepath.Join(os.TempDir(), fmt.Sprint("leaktrace-cache-", os.Getuid()))
	}
	return filepath.Join(base, "symbols")
}
