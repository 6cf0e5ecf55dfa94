//go:build linux

package main

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/trace"
)

// service is a simulated process that sends 1,000 handle events a second under 2,000 stacks.
// It has a session a second that lasts five minutes. At one site it opens and closes 5,000
// handles at once every ten minutes, and leaks one every five.
type service struct {
	sink     event.Sink
	random   *rand.Rand
	event    event.Handle
	free     []uint32
	next     uint32
	sessions []uint32
	events   int64
}

const (
	servicePID  = 4312
	serviceBase = 0x140000000
	leakSite    = 0
	sessionSite = 1
)

func (s *service) send(phase event.Phase, value uint32, site int) {
	e := &s.event
	e.Time += event.Time(time.Microsecond)
	e.Phase, e.Value, e.Object = phase, value, event.Address(value)<<4
	for depth := range e.Stack {
		e.Stack[depth] = serviceBase + event.Address(0x1000+(site+depth*7919)%20000*16)
	}
	s.sink(e)
	s.events++
}

func (s *service) open(site int) (value uint32) {
	if last := len(s.free) - 1; last >= 0 {
		value, s.free = s.free[last], s.free[:last]
	} else {
		s.next += 4
		value = s.next
	}
	s.send(event.Start, value, site)
	return value
}

func (s *service) close(value uint32, site int) {
	s.send(event.End, value, site+2000)
	s.free = append(s.free, value)
}

func (s *service) second(n int) {
	s.event.Time = event.Time(time.Duration(n) * time.Second)
	for range 500 {
		site := 2 + s.random.IntN(1998)
		s.close(s.open(site), site)
	}
	if s.sessions = append(s.sessions, s.open(sessionSite)); len(s.sessions) > 300 {
		s.close(s.sessions[0], sessionSite)
		s.sessions = s.sessions[1:]
	}
	if n%300 == 0 {
		s.open(leakSite)
	}
	if n%600 == 599 {
		spike := make([]uint32, 5000)
		for i := range spike {
			spike[i] = s.open(leakSite)
		}
		for _, value := range spike {
			s.close(value, leakSite)
		}
	}
}

// week runs a simulated week through the real correlator and writer, keeping survivors.
func week(executable, dir string) error {
	const day = 24 * 60 * 60
	_ = os.RemoveAll(dir)
	defer os.RemoveAll(dir)
	manifest := trace.Manifest{Source: "etw", HandleTracing: true, Start: time.Now(), Settings: map[string]string{"keep": "survivors"}}
	writer, err := trace.Create(dir, manifest)
	if err != nil {
		return err
	}
	correlator := correlate.New(writer.Append, correlate.Options{Kernel: true, KeepSurvivors: true})
	correlator.Consume(&event.Module{Phase: event.Seen, Owner: servicePID, Base: serviceBase, Size: 1 << 20, Path: `C:\service.exe`})
	s := &service{sink: correlator.Consume, random: rand.New(rand.NewPCG(1, 1))}
	s.event = event.Handle{Owner: servicePID, Type: "Event", Header: event.Header{PID: servicePID, TID: 8, Stack: make([]event.Address, 30)}}
	fmt.Print("\nweek: live heap at the end of each day:")
	for n := range 7 * day {
		if s.second(n); n%600 == 0 {
			writer.Checkpoint(manifest, correlator.Provisional)
		}
		if n%day == day-1 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			fmt.Print(" ", humanize.IBytes(stats.HeapAlloc))
		}
	}
	correlator.Finish()
	manifest.Complete, manifest.Records, manifest.DurationNanos = true, s.events, int64(s.event.Time)
	if err := writer.Close(manifest); err != nil {
		return err
	}
	records, first, report, err := outcome(executable, dir)
	fmt.Printf("\nweek: %s events, %s a day, reported in %.1f s: %s\n", humanize.Comma(records), humanize.Bytes(folderBytes(dir)/7), report.wall.Seconds(), first)
	return err
}

func folderBytes(dir string) (total uint64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			total += uint64(info.Size())
		}
		return err
	})
	return total
}
