package unpack

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

func isGzip(head []byte) bool { return bytes.HasPrefix(head, []byte{0x1f, 0x8b, 8}) }

func isTar(head []byte) bool {
	const magicAt = 257
	return len(head) > magicAt && bytes.HasPrefix(head[magicAt:], []byte("ustar"))
}

// stream unpacks a tar file, a gzip file, or the one in the other.
func (x *extraction) stream(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	in, name := bufio.NewReader(file), filepath.Base(path)
	head, _ := in.Peek(HeadBytes)
	if isGzip(head) {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			x.damaged(name, err)
			return nil
		}
		in = bufio.NewReader(unzipped)
		// Nothing says how large it is, so what is of no use is not written.
		if head, _ = in.Peek(HeadBytes); !IsArchive(head) && !x.wanted(head) {
			return nil
		}
	}
	if !isTar(head) {
		return x.write(cmp.Or(strings.TrimSuffix(name, ".gz"), name), in)
	}
	for archive := tar.NewReader(in); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// A gzip's checksum comes after the tar's end.
			if _, err = io.Copy(io.Discard, io.LimitReader(in, 1<<20)); err == nil {
				return nil
			}
		}
		switch {
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			x.damaged(name, err)
			return nil
		case entry.Size > x.room:
			return fmt.Errorf("it unpacks %w", errLimit)
		case entry.FileInfo().Mode().IsRegular() && entry.Typeflag != tar.TypeLink && entry.Typeflag != tar.TypeXGlobalHeader:
			if err := x.write(entry.Name, archive); err != nil {
				return err
			}
		}
	}
}
