// Package bundle keeps the raw ETW records of one process, so that what real Windows sent can be replayed on any system.
package bundle

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"

	"leaktrace/event"
	"leaktrace/internal/source/windows/decode"
	"leaktrace/internal/source/windows/wire"
)

// A bundle is JSON, so that its user can see what they send. It opens with magic.
const (
	magic = `{"leaktrace_bundle":`
	// MaxBytes bounds a file, and mostRecords what a tap holds of the whole machine's.
	MaxBytes, mostRecords = 256 << 20, 2 << 20
)

// Bundle is some records, and what is needed to decode them. It is an event.Source.
type Bundle struct {
	Version int `json:"leaktrace_bundle"`
	Machine event.Info
	Clock   wire.Clock
	Types   map[uint16]string
	Records []Record
}

// Record names its provider by GUID, which a later release numbers alike.
type Record struct {
	wire.Record
	Provider wire.GUID
}

type key struct{}

// With has the live session that is read under the returned context copy its records to b.
func With(ctx context.Context, b *Bundle) context.Context { return context.WithValue(ctx, key{}, b) }

// From returns the bundle that With gave, or nil.
func From(ctx context.Context) *Bundle {
	b, _ := ctx.Value(key{}).(*Bundle)
	return b
}

// Tap returns a function that keeps each record, and passes it on.
func (b *Bundle) Tap(clock wire.Clock, info event.Info, types map[uint16]string, next func(*wire.Record)) func(*wire.Record) {
	b.Version, b.Machine, b.Clock, b.Types = 1, info, clock, types
	b.Machine.Host = ""
	return func(r *wire.Record) {
		if kept := *r; len(b.Records) < mostRecords {
			kept.Payload, kept.Stack = slices.Clone(r.Payload), slices.Clone(r.Stack)
			b.Records = append(b.Records, Record{kept, r.Provider.GUID()})
		}
		next(r)
	}
}

// Save writes the records about one process, and those about the kernel itself.
func (b *Bundle) Save(w io.Writer, pid uint32) error {
	saved := *b
	saved.Records = slices.DeleteFunc(slices.Clone(b.Records), func(r Record) bool { return !isAbout(&r.Record, pid) })
	return json.NewEncoder(w).Encode(saved)
}

func isAbout(r *wire.Record, pid uint32) bool {
	names := func(offset int, pid uint32) bool {
		return len(r.Payload) >= offset+4 && binary.LittleEndian.Uint32(r.Payload[offset:]) == pid
	}
	switch pointer := int(r.PointerSize); {
	case r.Provider == wire.Header, r.Provider == wire.Object && (r.ID == wire.OpTypeRundownStart || r.ID == wire.OpTypeRundownEnd):
		return true
	case r.Provider == wire.Image, r.Provider == wire.Process && r.ID == wire.OpImageLoad:
		return names(2*pointer, pid) || names(2*pointer, 0)
	case r.Provider == wire.Process, r.Provider == wire.Object && r.ID >= wire.OpHandleRundownStart:
		return names(pointer, pid)
	case r.Provider == wire.Thread:
		return names(0, pid)
	case r.Provider == wire.StackWalk:
		return names(8, pid)
	}
	return r.PID == pid
}

// IsBundle goes by a file's first bytes.
func IsBundle(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// Open reads a saved bundle.
func Open(path string) (*Bundle, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	b, err := Parse(file)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged, or over the limit of %d bytes for a bundle: %w", path, MaxBytes, err)
	}
	return b, nil
}

// Parse refuses what no session could have sent.
func Parse(r io.Reader) (*Bundle, error) {
	b := new(Bundle)
	if err := json.NewDecoder(io.LimitReader(r, MaxBytes)).Decode(b); err != nil {
		return nil, err
	} else if b.Version != 1 || b.Clock.Frequency <= 0 {
		return nil, fmt.Errorf("it has version %d and a clock of %d Hz", b.Version, b.Clock.Frequency)
	}
	const largest = 1 << 16
	isWidth := func(size uint8) bool { return size == 4 || size == 8 }
	for i := range b.Records {
		r := &b.Records[i]
		r.Record.Provider = wire.ProviderOf(r.Provider)
		if !isWidth(r.PointerSize) || len(r.Stack) > 0 && !isWidth(r.FrameSize) || len(r.Payload)+len(r.Stack) > largest {
			return nil, fmt.Errorf("record %d has an impossible size", i)
		}
	}
	return b, nil
}

// Info implements event.Source.
func (b *Bundle) Info() event.Info {
	info := b.Machine
	info.Records, info.Progress = int64(len(b.Records)), 1
	return info
}

// Read implements event.Source, by the decoder that a live session uses.
func (b *Bundle) Read(ctx context.Context, sink event.Sink) error {
	d := decode.New(sink, decode.Options{Clock: b.Clock})
	for index, name := range b.Types {
		d.SetTypeName(index, name)
	}
	for i := 0; i < len(b.Records) && ctx.Err() == nil; i++ {
		d.Decode(&b.Records[i].Record)
	}
	d.Flush()
	return ctx.Err()
}

// Close implements io.Closer.
func (*Bundle) Close() error { return nil }
