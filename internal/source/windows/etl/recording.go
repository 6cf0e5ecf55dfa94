// Package etl reads the records of ETL files in time order and feeds them to a decoder.
//
// A file is a run of buffers, each filled by one processor. Opening it reads only the buffers'
// headers and the ends of each processor's stream; reading merges the streams.
package etl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source/windows/decode"
	"leaktrace/internal/source/windows/wire"
)

// Limits on a recording, each at or above what Windows allows or real files reach.
const (
	MaxBufferSize = 16 << 20
	MaxProcessors = 2048
	// MaxBuffers is for one file, and comes to 256 GiB at the usual buffer size.
	MaxBuffers = 1 << 22
	// MaxStreamBytes bounds the sum, over all processors, of each one's largest buffer.
	MaxStreamBytes = 512 << 20
	// MaxCachedStackBytes bounds the distinct cached stacks and their keys.
	MaxCachedStackBytes = 1 << 30
)

// Recording is a set of ETL files that were recorded together.
type Recording struct {
	files     []*file
	clock     wire.Clock
	wholeFrom wire.Ticks

	mu      sync.Mutex
	info    event.Info
	decoder *decode.Decoder
}

// Open indexes the inputs, which must stay open while the Recording is in use.
func Open(inputs ...Input) (*Recording, error) {
	if len(inputs) == 0 {
		return nil, errors.New("no ETL file was given")
	}
	r := &Recording{info: event.Info{Format: "etl"}}
	for _, in := range inputs {
		f, err := indexFile(in)
		if err == nil {
			err = r.add(f)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", in.Name, err)
		}
	}
	r.align()
	return r, nil
}

func (r *Recording) add(f *file) error {
	for _, other := range r.files {
		a, b := &f.header, &other.header
		switch {
		case *a == *b && slices.EqualFunc(f.cpus, other.cpus, slices.Equal):
			return fmt.Errorf("it is a copy of %s: give only one of them", other.name)
		case !a.boot.IsZero() && !b.boot.IsZero() && a.boot.Sub(b.boot).Abs() > time.Minute:
			return fmt.Errorf("it is from another machine or boot than %s: import them one at a time", other.name)
		}
	}
	r.files = append(r.files, f)
	var need int64
	for _, f := range r.files {
		for _, buffers := range f.cpus {
			need += int64(slices.MaxFunc(buffers, func(a, b buffer) int { return int(a.used) - int(b.used) }).used)
		}
	}
	if need > MaxStreamBytes {
		return fmt.Errorf("one buffer for each processor comes to %d MiB, and the limit is %d: record with smaller buffers",
			need>>20, MaxStreamBytes>>20)
	}
	return nil
}

// align puts every file on the clock of the first kernel file, and finds where the recording starts and becomes whole.
func (r *Recording) align() {
	var s scanner
	surveys := make([]survey, len(r.files))
	lead := &r.files[0].header
	for i, f := range r.files {
		if surveys[i] = f.survey(&s); surveys[i].kernel && !r.info.Kernel {
			lead, r.info.Kernel = &f.header, true
		}
	}
	r.clock = lead.clock
	for i, f := range r.files {
		// Raw times on one clock are exact, whereas start times are only as good as the wall clock.
		h := &f.header
		if h.clock.Frequency != lead.clock.Frequency || lead.timeAt(h.clock.Origin).Sub(h.start).Abs() > maxClockDrift {
			f.foreign = lead
		}
		r.clock.Origin = min(r.clock.Origin, f.convert(surveys[i].first))
		if whole := f.wholeFrom(&s, surveys[i]); whole != 0 {
			r.wholeFrom = max(r.wholeFrom, f.convert(whole))
		}
	}
	r.info.Start, r.info.OS = lead.timeAt(r.clock.Origin), lead.os
}

// maxClockDrift is how far two files on one raw clock may disagree about the time of day.
const maxClockDrift = 10 * time.Second

// Info implements event.Source.
func (r *Recording) Info() event.Info {
	r.mu.Lock()
	defer r.mu.Unlock()
	info := r.info
	if r.decoder != nil {
		r.decoder.Describe(&info)
	}
	return info
}

// Read implements event.Source.
func (r *Recording) Read(ctx context.Context, sink event.Sink) error {
	pass := &merge{ctx: ctx, files: r.files}
	decoder := decode.New(sink, decode.Options{
		Clock: r.clock, WholeFrom: r.wholeFrom,
		Ahead:       &lookahead{main: pass, types: map[uint16]string{}},
		LossCounted: slices.ContainsFunc(r.files, func(f *file) bool { return f.header.eventsLost+f.header.buffersLost > 0 }),
	})
	pass.losses = decoder
	var total, records int64
	latest := r.clock.Origin
	for _, f := range r.files {
		total += f.size
		f.reportKnownLosses(sink)
		if f.truncation() != "" {
			// There is no telling what the missing buffers held.
			decoder.Gap(decode.Forever)
		}
	}
	publish := func(bytes int64) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.decoder, r.info.Records, r.info.Progress = decoder, records, min(1, float64(bytes)/float64(total))
		r.info.Latest = r.clock.Time(latest)
	}
	for record := range pass.records() {
		decoder.Decode(record)
		latest = max(latest, record.Ticks)
		if records++; records%(1<<12) == 0 {
			publish(pass.bytes)
		}
	}
	if pass.err == nil {
		decoder.Flush()
		pass.bytes = total
	}
	publish(pass.bytes)
	return pass.err
}

// reportKnownLosses emits the losses whose moment is unknown.
func (f *file) reportKnownLosses(sink event.Sink) {
	if h := &f.header; h.eventsLost+h.buffersLost > 0 {
		sink(&event.Loss{
			Cause: event.Dropped, Events: h.eventsLost, Buffers: h.buffersLost,
			Detail: fmt.Sprintf("Windows dropped events while recording %s, because its trace buffers were full.", f.name),
		})
	}
	if len(f.holes) == 0 {
		return
	}
	var bytes int64
	for _, h := range f.holes {
		bytes += h.to - h.from
	}
	sink(&event.Loss{
		Cause: event.Damaged, Buffers: max(int64(len(f.holes)), bytes/max(f.header.bufferSize, 1)),
		Detail: fmt.Sprintf("%s is damaged at byte %d; %d bytes in all were skipped.", f.name, f.holes[0].from, bytes),
	})
}
