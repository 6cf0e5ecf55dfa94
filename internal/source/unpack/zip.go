package unpack

import (
	"archive/zip"
	"bufio"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
)

const entrySignature = "PK\x03\x04"

func isZip(head []byte) bool {
	return strings.HasPrefix(string(head), entrySignature) || strings.HasPrefix(string(head), "PK\x05\x06")
}

func (x *extraction) zip(path string) error {
	archive, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) || errors.Is(err, io.ErrUnexpectedEOF) {
		return x.salvage(path)
	} else if archive == nil {
		return err
	}
	defer archive.Close()
	var size uint64
	for _, entry := range archive.File {
		size += min(entry.UncompressedSize64, MaxBytes+1)
	}
	if size > uint64(x.room) || len(archive.File) > x.files {
		return fmt.Errorf("it unpacks to %s or more in %d files, %w", humanize.IBytes(size), len(archive.File), errLimit)
	}
	for _, entry := range archive.File {
		if err := x.entry(entry); err != nil {
			return err
		}
	}
	return nil
}

func (x *extraction) entry(entry *zip.File) error {
	const encrypted = 1
	if entry.Flags&encrypted != 0 {
		return fmt.Errorf("it is protected by a password: %w", errUnreadable)
	}
	content, err := entry.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return fmt.Errorf("it uses compression method %d: %w", entry.Method, errUnreadable)
	} else if err != nil {
		x.damaged(entry.Name, err)
		return nil
	}
	defer content.Close()
	return x.write(entry.Name, content)
}

// salvage reads entries from the front of a zip that has lost its directory, which is at the end.
func (x *extraction) salvage(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	x.Damage = append(x.Damage, "The zip has no directory, so it was probably cut short.")
	for in := bufio.NewReader(file); ; {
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
