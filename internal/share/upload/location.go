// Package upload copies traces to and from a store, where they lie side by side as URL/TRACE_ID/.
// Each has its checksums.json, and its manifest.json comes last, so a trace with a manifest is whole.
package upload

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// Location is a folder in a store. It prints without its credentials.
type Location struct {
	// Either folder is a path on this machine or a share, or url is set.
	folder string
	url    *url.URL
}

// A scheme has two letters or more, which tells it from a drive.
var schemePrefix = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+://`)

// Parse reads a URL or a folder's path. It touches neither the network nor the disk.
func Parse(text string) (Location, error) {
	if text == "" {
		return Location{}, errors.New("the URL is empty: name a folder, or an s3://, azblob://, gs:// or SAS URL")
	}
	if !schemePrefix.MatchString(text) {
		if signature.MatchString(text) {
			return Location{}, errors.New("a SAS token alone names no store: give the whole SAS URL, from https:// on")
		}
		return Location{folder: text}, nil
	}
	if scheme, path, _ := strings.Cut(text, "://"); strings.EqualFold(scheme, "file") {
		return parseFileURL(path, runtime.GOOS == "windows")
	}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		// The parser's message quotes the URL, credentials and all.
		return Location{}, errors.New("the URL is malformed: write a % in it as %25, and give credentials in the environment")
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), ""
	return Location{url: u}, checkURL(u)
}

var drivePrefix = regexp.MustCompile(`^/?[A-Za-z]:`)

// parseFileURL takes what follows file://. People leave #, ? and % unescaped there, so those stay as they are.
func parseFileURL(path string, windows bool) (Location, error) {
	if unescaped, err := url.PathUnescape(path); err == nil {
		path = unescaped
	}
	if rest, ok := strings.CutPrefix(path, "localhost/"); ok {
		path = "/" + rest
	}
	switch {
	case path == "":
		return Location{}, errors.New("file:// names no folder: write file:///PATH, or just the path")
	case windows && drivePrefix.MatchString(path):
		path = strings.TrimPrefix(path, "/")
	case path[0] == '/' || path[0] == '.':
	case windows:
		path = "//" + path
	default:
		return Location{}, fmt.Errorf("file://%s names another host: mount the share and give its path, or write file:///%[1]s", path)
	}
	return Location{folder: filepath.FromSlash(path)}, nil
}

func checkURL(u *url.URL) error {
	if u.User != nil || strings.Contains(u.Query().Get("endpoint"), "@") {
		return errors.New("the URL holds a user name or password: give credentials in the environment instead")
	}
	switch u.Scheme {
	case "s3", "gs", "azblob":
		if u.Host == "" {
			return fmt.Errorf("the URL names no bucket: write %s://BUCKET/FOLDER", u.Scheme)
		}
	case "http", "https":
		if !u.Query().Has("sig") {
			return errors.New("an https URL must be an Azure SAS URL, and this one has no sig=: put it in quotes, " +
				"since a shell cuts it at &; for an S3 server, write s3://BUCKET?endpoint=URL")
		}
		if address, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && !address.IsLoopback() {
			return errors.New("a SAS would cross the network in the clear: use https, or 127.0.0.1 for an emulator")
		}
		_, _, err := splitSAS(u)
		return err
	default:
		return fmt.Errorf("%s:// is not a kind of store: use s3://, azblob://, gs://, an Azure SAS URL or a folder", u.Scheme)
	}
	return nil
}

// publicOptions are the options of a URL that say where a store is, and nothing of who may use it.
var publicOptions = []string{
	"anonymous", "disable_https", "domain", "endpoint", "localemu", "profile", "protocol", "region", "storage_account", "use_path_style",
}

func (l Location) String() string {
	if l.url == nil {
		return l.folder
	}
	options := l.url.Query()
	maps.DeleteFunc(options, func(name string, _ []string) bool { return !slices.Contains(publicOptions, name) })
	shown := url.URL{Scheme: l.url.Scheme, Host: l.url.Host, Path: l.url.Path}
	shown.RawQuery = strings.NewReplacer("%3A", ":", "%2F", "/").Replace(options.Encode())
	return shown.String()
}

func (l Location) child(name string) Location {
	if l.url == nil {
		return Location{folder: filepath.Join(l.folder, name)}
	}
	u := *l.url
	u.Path += "/" + name
	return Location{url: &u}
}

// PlaceOf is where a trace will be once it is uploaded, without credentials.
func (l Location) PlaceOf(traceID string) string { return l.child(traceID).String() }
