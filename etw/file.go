// Package etw reads Event Tracing for Windows as events in time order: from
// ETL files on any system, and from a live session on Windows.
package etw

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"leaktrace/event"
	"leaktrace/internal/source/windows/etl"
)

// IsETL reports whether a file is an ETL file, given its first 512 bytes or all that it has.
func IsETL(head []byte) bool { return etl.Recognize(head) }

// File is the event.Source of one recording, made of one ETL file or several.
type File struct {
	recording *etl.Recording
	opened    []*os.File
}

// Open opens the ETL files of one recording, whose events Read merges by time.
// It fails only if a file's log header is unusable or a limit is passed: other damage becomes Loss events.
func Open(paths ...string) (_ *File, err error) {
	f := &File{}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.Close())
		}
	}()
	inputs := make([]etl.Input, len(paths))
	for i, path := range paths {
		if inputs[i], err = f.open(path); err != nil {
			return nil, err
		}
	}
	if f.recording, err = etl.Open(inputs...); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) open(path string) (etl.Input, error) {
	file, err := os.Open(path)
	if err != nil {
		return etl.Input{}, err
	}
	f.opened = append(f.opened, file)
	stat, err := file.Stat()
	if err != nil {
		return etl.Input{}, err
	}
	if !stat.Mode().IsRegular() {
		return etl.Input{}, fmt.Errorf("%s is not a regular file: give the path of an ETL file on disk", path)
	}
	return etl.Input{Name: filepath.Base(path), Data: file, Size: stat.Size()}, nil
}

// Info describes the recording. HandleTracing and Host are final only after Read.
func (f *File) Info() event.Info { return f.recording.Info() }

// Read sends every event to sink in time order. Each call starts from the beginning.
//
// A Truncated loss is timed where the first processor's records run out. The events
// after it are those of the other processors, and so only part of what happened.
func (f *File) Read(ctx context.Context, sink event.Sink) error { return f.recording.Read(ctx, sink) }

// Close closes the files.
func (f *File) Close() error {
	var errs []error
	for _, file := range f.opened {
		errs = append(errs, file.Close())
	}
	f.opened = nil
	return errors.Join(errs...)
}
