// Package unpack extracts zip, tar and gzip files, those inside them, and what can be saved of damaged ones.
package unpack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
)

// Limits on one archive with all that it holds, far above a recording's.
const (
	MaxBytes = 256 << 30
	MaxFiles = 1 << 20
	// MaxDepth counts archives inside one another. A .tar.gz is one.
	MaxDepth = 4
)

var errLimit = fmt.Errorf("past the limit of %s, %d files and %d archives inside one another", humanize.IBytes(MaxBytes), MaxFiles, MaxDepth)

// HeadBytes is as much of a file as it takes to tell its kind.
const HeadBytes = 512

// IsArchive reports whether a file that begins with head is one that Extract reads.
func IsArchive(head []byte) bool { return isZip(head) || isGzip(head) || isTar(head) }

// Head reads the start of a file.
func Head(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, HeadBytes))
}

// Contents is what came out of an archive.
type Contents struct {
	Files []File
	// Damage says what could not be read whole.
	Damage []string
}

// File is an extracted file. Its Name is its path in the innermost archive.
type File struct{ Path, Name string }

// budget is shared by an archive and those inside it.
type budget struct {
	Contents
	ctx    context.Context
	wanted func(head []byte) bool
	room   int64
	files  int
}

// extraction is that of one archive.
type extraction struct {
	*budget
	dir     string
	written []File
}

// Extract unpacks an archive under dir. It leaves out links, entries whose names would lead
// outside dir, and a file that is merely compressed unless it begins with something wanted.
func Extract(ctx context.Context, path, dir string, wanted func(head []byte) bool) (Contents, error) {
	b := &budget{ctx: ctx, wanted: wanted, room: MaxBytes, files: MaxFiles}
	head, err := Head(path)
	if err == nil {
		err = b.extract(path, head, dir, 1)
	}
	if err != nil {
		err = fmt.Errorf("unpacking %s: %w", path, err)
	}
	return b.Contents, err
}

func (b *budget) extract(path string, head []byte, dir string, depth int) error {
	if depth > MaxDepth {
		return fmt.Errorf("it is nested %w", errLimit)
	}
	x := &extraction{budget: b, dir: dir}
	read := x.stream
	if isZip(head) {
		read = x.zip
	}
	if err := read(path); err != nil {
		return err
	}
	for _, file := range x.written {
		head, err := Head(file.Path)
		switch {
		case err != nil:
			return err
		case !IsArchive(head):
			b.Files = append(b.Files, file)
			continue
		}
		err = b.extract(file.Path, head, file.Path+".contents", depth+1)
		if errors.Is(err, errUnreadable) {
			b.Damage = append(b.Damage, fmt.Sprintf("%s was left out: %v.", file.Name, err))
		} else if err != nil {
			return err
		}
	}
	return nil
}

var errUnreadable = errors.New("unzip it first")

func (x *extraction) damaged(name string, cause error) {
	x.Damage = append(x.Damage, fmt.Sprintf("The archive is damaged or cut short in %s (%v).", name, cause))
}

// write keeps what could be read of an entry. Only a failure to write is an error.
func (x *extraction) write(name string, content io.Reader) error {
	name = strings.ReplaceAll(name, `\`, "/")
	if strings.HasSuffix(name, "/") || !filepath.IsLocal(name) {
		return nil
	}
	if x.files--; x.files < 0 {
		return fmt.Errorf("it unpacks %w", errLimit)
	}
	name = filepath.Clean(name)
	path := filepath.Join(x.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	x.written = append(x.written, File{path, name})
	const chunk = 8 << 20
	for err == nil && x.ctx.Err() == nil && x.room > 0 {
		var n int64
		n, err = io.CopyN(file, content, chunk)
		x.room -= n
	}
	switch {
	case err == nil && x.room <= 0:
		err = fmt.Errorf("it unpacks %w", errLimit)
	case err == nil:
		err = context.Cause(x.ctx)
	case errors.Is(err, io.EOF):
		err = nil
	case !errors.As(err, new(*fs.PathError)):
		x.damaged(name, err)
		err = nil
	}
	return errors.Join(err, file.Close())
}
