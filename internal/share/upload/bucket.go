package upload

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
)

// bucket is one kind of store. Each call is one try, and keys have forward slashes.
type bucket interface {
	// stat leaves SHA256 empty where the store keeps none.
	stat(ctx context.Context, key string) (checksum, error)
	get(ctx context.Context, key string) (io.ReadCloser, error)
	// put stores an object whole, or not at all.
	put(ctx context.Context, key string, o object) error
	// list returns one page of what lies directly below a prefix.
	list(ctx context.Context, prefix, page string) (listing, error)
	remove(ctx context.Context, key string) error
}

// listing has whole keys. After the last page, next is empty.
type listing struct {
	folders, files []string
	next           string
}

// object is a file on its way to a bucket.
type object struct {
	checksum
	content     io.ReadSeeker
	contentType string
	md5         []byte
	// onlyIfAbsent makes the store refuse, where it would replace.
	onlyIfAbsent bool
	// shared is true if other users must be able to write beside it.
	shared bool
}

// checksumKey names the metadata that holds an object's SHA-256.
const checksumKey = "sha256"

// openBucket also returns the folder in the bucket that the Location names.
func openBucket(ctx context.Context, at Location) (b bucket, folder string, err error) {
	if at.url == nil {
		return folderBucket(at.folder), "", nil
	}
	switch at.url.Scheme {
	case "s3":
		b, err = openS3(ctx, at.url)
	case "gs":
		b, err = openGoogle(ctx, at.url)
	case "azblob":
		b, err = openAzure(at.url)
	default:
		return openSAS(at.url)
	}
	return b, at.url.Path, err
}

// urlOptions is what follows the ? of a store's URL.
type urlOptions struct{ url.Values }

// optionsOf refuses an option that is neither one of texts nor one of switches, and a switch that is not true or false.
func optionsOf(u *url.URL, texts, switches []string) (urlOptions, error) {
	o := urlOptions{u.Query()}
	for name := range o.Values {
		if slices.Contains(switches, name) {
			if _, err := strconv.ParseBool(o.Get(name)); err != nil && o.Get(name) != "" {
				return o, fmt.Errorf("the option %s must be true or false", name)
			}
		} else if !slices.Contains(texts, name) {
			return o, fmt.Errorf("%s:// has no option %q", u.Scheme, name)
		}
	}
	return o, nil
}

// on reads a switch, which is otherwise as given.
func (o urlOptions) on(name string, otherwise bool) bool {
	if on, err := strconv.ParseBool(o.Get(name)); err == nil {
		return on
	}
	return otherwise
}
