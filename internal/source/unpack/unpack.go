// Package unpack extracts zip files, including what can be saved of damaged ones.
package unpack

import (
	"archive/zip"
	"bufio"
	"compress/flate"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
)

// Limits on one zip, far above a recording's.
const (
	MaxBytes = 256 << 30
	MaxFiles = 1 << 20
)

const entrySignature = "PK\x03\x04"

// IsZip reports whether a file that begins with head is a zip.
func IsZip(head []byte) bool {
	return strings.HasPrefix(string(head), entrySignature) || strings.HasPrefix(string(head), "PK\x05\x06")
}

// Contents is what came out of a zip.
type Contents struct {
	// Files are relative to the folder that they were put in.
	Files []string
	// Damage says what could not be read whole.
	Damage []string
}

type extraction struct {
	Contents
	ctx  context.Context
	dir  string
	room int64
}

// Zip extracts a zip into dir. Entries whose names would lead outside dir are left out.
func Zip(ctx context.Context, path, dir string) (Contents, error) {
	x := &extraction{ctx: ctx, dir: dir, room: MaxBytes}
	archive, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = x.salvage(path)
		return x.Contents, err
	} else if archive == nil {
		return x.Contents, err
	}
	defer archive.Close()
	var size uint64
	for _, entry := range archive.File {
		size += min(entry.UncompressedSize64, MaxBytes+1)
	}
	if size > MaxBytes || len(archive.File) > MaxFiles {
		return x.Contents, fmt.Errorf("%s unpacks to %s or more in %d files, past the limit of %s and %d",
			path, humanize.IBytes(size), len(archive.File), humanize.IBytes(MaxBytes), MaxFiles)
	}
	for _, entry := range archive.File {
		if err := x.entry(entry); err != nil {
			return x.Contents, fmt.Errorf("unpacking %s: %w", path, err)
		}
	}
	return x.Contents, nil
}

func (x *extraction) entry(entry *zip.File) error {
	const encrypted = 1
	if entry.Flags&encrypted != 0 {
		return errors.New("it is protected by a password: unzip it first")
	}
	content, err := entry.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return fmt.Errorf("it uses compression method %d: unzip it first", entry.Method)
	} else if err != nil {
		x.damaged(entry.Name, err)
		return nil
	}
	defer content.Close()
	return x.write(entry.Name, content)
}

func (x *extraction) damaged(name string, cause error) {
	x.Damage = append(x.Damage, fmt.Sprintf("The zip is damaged or cut short in %s (%v).", name, cause))
}

// write keeps what could be read of an entry. Only a failure to write is an error.
func (x *extraction) write(name string, content io.Reader) error {
	name = strings.ReplaceAll(name, `\`, "/")
	if strings.HasSuffix(name, "/") || !filepath.IsLocal(name) {
		return nil
	}
	path := filepath.Join(x.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	x.Files = append(x.Files, filepath.FromSlash(name))
	const chunk = 8 << 20
	for err == nil && x.ctx.Err() == nil && x.room > 0 {
		var n int64
		n, err = io.CopyN(file, content, chunk)
		x.room -= n
	}
	switch {
	case err == nil && x.room <= 0:
		err = fmt.Errorf("it unpacks past the limit of %s", humanize.IBytes(MaxBytes))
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

// salvage reads entries from the front of a zip that has lost its directory, which is at the end.
func (x *extraction) salvage(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	x.Damage = append(x.Damage, "The zip has no directory, so it was probably cut short.")
	for in := bufio.NewReader(file); len(x.Files) < MaxFiles; {
		name, content := nextEntry(in)
		if content == nil {
			break
		}
		if err := x.write(name, content); err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, io.LimitReader(content, x.room))
	}
	return nil
}

func nextEntry(in *bufio.Reader) (string, io.Reader) {
	var header struct {
		Signature               [4]byte
		_, _, Method, _, _      uint16
		_, Stored, _            uint32
		NameLength, ExtraLength uint16
	}
	// A data descriptor of up to 24 bytes may follow the entry before.
	ahead, _ := in.Peek(28)
	if _, err := in.Discard(strings.Index(string(ahead), entrySignature)); err != nil || binary.Read(in, binary.LittleEndian, &header) != nil {
		return "", nil
	}
	text := make([]byte, int(header.NameLength)+int(header.ExtraLength))
	if _, err := io.ReadFull(in, text); err != nil {
		return "", nil
	}
	if header.Method == zip.Deflate {
		return string(text[:header.NameLength]), flate.NewReader(in)
	}
	return string(text[:header.NameLength]), io.LimitReader(in, int64(header.Stored))
}
