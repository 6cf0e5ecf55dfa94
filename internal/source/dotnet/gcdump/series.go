package gcdump

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source"
)

// Series is the dumps of one process, as a source of events.
type Series struct {
	files   []file
	pid     event.PID
	records atomic.Int64
	read    atomic.Int32
}

// file is what is remembered of a dump until its turn.
type file struct {
	path, machine, process string
	pid                    int32
	taken                  time.Time
	timeless               bool
	// anchors are the addresses of the arrays that could hold static fields, which never move.
	anchors map[uint64]bool
}

// Open checks every dump, and makes a series for each process. Dumps that hold no time stay in the order given.
func Open(paths ...string) (all []*Series, err error) {
	now := time.Now()
	for _, path := range paths {
		d, err := load(path)
		if err != nil {
			return nil, err
		}
		f := file{path, d.machine, d.process, max(0, d.pid), d.taken, d.taken.IsZero(), d.anchors()}
		i := slices.IndexFunc(all, func(s *Series) bool { return s.files[len(s.files)-1].sameProcess(f) })
		if i < 0 {
			// A process whose pid is unknown gets a negative one.
			i, all = len(all), append(all, &Series{pid: event.PID(cmp.Or(f.pid, int32(-1-len(all))))})
		}
		if f.timeless {
			f.taken = now.Add(time.Duration(len(all[i].files)) * time.Second)
		}
		all[i].files = append(all[i].files, f)
	}
	for _, s := range all {
		slices.SortStableFunc(s.files, func(a, b file) int { return a.taken.Compare(b.taken) })
	}
	return all, nil
}

func (d *dump) anchors() map[uint64]bool {
	anchors := map[uint64]bool{}
	d.eachRoot(func(r rooting, index int32) {
		if !r.static && strings.HasPrefix(d.types[d.kindOf(index)].name, "System.Object[]") {
			anchors[d.address(index)] = true
		}
	})
	return anchors
}

// sameProcess goes by the heap where the files name no process: each run of a program has its heap at another address.
func (f file) sameProcess(other file) bool {
	if f.pid != 0 || other.pid != 0 {
		return f.pid == other.pid && f.process == other.process && f.machine == other.machine
	}
	for address := range f.anchors {
		if other.anchors[address] {
			return true
		}
	}
	return len(f.anchors)+len(other.anchors) == 0
}

// Info implements event.Source.
func (s *Series) Info() event.Info {
	first := s.files[0]
	return event.Info{Start: first.taken, Format: "gcdump", Host: first.machine, Records: s.records.Load(), Progress: float64(s.read.Load()) / float64(len(s.files))}
}

// Note says in which order the dumps are compared, if nothing in them did.
func (s *Series) Note() string {
	if len(s.files) == 1 || !s.files[0].timeless {
		return ""
	}
	var names []string
	for _, f := range s.files {
		names = append(names, filepath.Base(f.path))
	}
	return fmt.Sprintf("These dumps hold no time, so they are compared in the order given, oldest first: %s.", strings.Join(names, ", "))
}

// Read implements event.Source.
func (s *Series) Read(ctx context.Context, sink event.Sink) error {
	first, out := s.files[0], newEmitter(sink, s.pid)
	sink(&source.Capability{ManagedStacks: true, Dumps: true})
	name := cmp.Or(first.process, strings.TrimSuffix(filepath.Base(first.path), filepath.Ext(first.path)))
	sink(&event.Process{Header: out.Header, Phase: event.Seen, ID: s.pid, Name: name})
	for _, f := range s.files {
		d, err := load(f.path)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		out.Time = event.Time(f.taken.Sub(first.taken))
		out.send(d)
		s.records.Add(int64(d.count()))
		s.read.Add(1)
	}
	return nil
}

// Close has nothing to release, since no file stays open.
func (s *Series) Close() error { return nil }
