// Package eventpipe reads the nettrace format, from a file or from a running .NET process.
package eventpipe

import (
	"bytes"
	"fmt"
	"os"

	"leaktrace/event"
)

// IsNettrace reports whether a file that begins with head claims to be a nettrace of any version.
func IsNettrace(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// File is a .nettrace file, which can be read once.
type File struct {
	*Stream
	file *os.File
	size int64
}

// Open reads the file's header.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	stat, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, err
	}
	stream, err := NewStream(file)
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &File{stream, file, stat.Size()}, nil
}

// Info implements event.Source.
func (f *File) Info() event.Info {
	info := f.Stream.Info()
	info.Format = "nettrace"
	info.Progress = min(1, float64(f.objects.offset.Load())/float64(max(1, f.size)))
	return info
}

// Close releases the file.
func (f *File) Close() error { return f.file.Close() }
