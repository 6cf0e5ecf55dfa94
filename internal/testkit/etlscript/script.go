// Package etlscript writes scripted ETL files for tests and benchmarks.
//
//	path := etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
//		app := s.Running("app.exe", 100)
//		for range 50 {
//			app.Main.Open("Event", app.Stack(0x1010)) // never closed
//			app.Main.Close(app.Main.Open("File", app.Stack(0x2020)))
//			s.Sleep(time.Second)
//		}
//	})
//
// It shares no code with the reader, and streams, so a file can be of any length.
package etlscript

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// Options describe a file. The zero value is a plain 64-bit file of four processors with both rundowns.
type Options struct {
	CPUs, BufferSize int
	Compressed       bool
	Bits32           bool
	// Circular keeps only that many of the newest buffers. It cannot be combined with Compressed.
	Circular int
	// Merged marks the file as merged, which hides that it was circular.
	Merged bool
	// NoStartRundown writes a file as WPR does, and NoEndRundown as if the session had been killed.
	NoStartRundown, NoEndRundown bool
	// NoKernel leaves out the kernel's mask records and rundowns, as in a session of user providers.
	NoKernel bool
	// NoHandleTracing leaves the handle bit out of the mask, and handles out of the rundown.
	NoHandleTracing bool
	// OldDuplicates writes version 2 duplicates, which do not name their source process.
	OldDuplicates bool
	// BootTicks shifts the raw clock against the time of day.
	BootTicks int64
	Stacks    Style
}

// Start is when every scripted trace begins.
var Start = time.Date(2026, time.January, 5, 9, 0, 0, 0, time.UTC)

// tick is the unit of the raw clock.
const tick = 100 * time.Nanosecond

// Script is a machine whose doings are written as they happen.
type Script struct {
	// Stacks is the style of the stacks from now on.
	Stacks Style
	// Step is the time that each record takes.
	Step time.Duration
	// System is process 4, which holds the kernel's handles.
	System *Process

	options   Options
	out       writer
	processes map[uint32]*Process
	types     []string
	cache     stackCache
	delayed   []*Thread
	losing    bool
	lastTID   uint32
	objects   pool
	// kernel is the kernel half of every stack.
	kernel  Stack
	scratch []byte
}

// Write runs script and writes what it does to a new file.
func Write(path string, options Options, script func(*Script)) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	options.CPUs, options.BufferSize = cmp.Or(options.CPUs, 4), cmp.Or(options.BufferSize, 64<<10)
	s := &Script{Stacks: options.Stacks, Step: time.Microsecond, options: options, processes: map[uint32]*Process{}}
	s.out.begin(file, options)
	s.begin()
	script(s)
	s.end()
	return errors.Join(s.out.finish(), file.Close())
}

// File writes a script into the test's temporary folder and returns the path.
func File(t testing.TB, options Options, script func(*Script)) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scripted.etl")
	if err := Write(path, options, script); err != nil {
		t.Fatal(err)
	}
	return path
}

// Now is the time since the trace began.
func (s *Script) Now() time.Duration { return time.Duration(s.out.now-s.out.origin) * tick }

// Records counts the records written so far.
func (s *Script) Records() int64 { return s.out.records }

// Sleep lets time pass, after every thread has returned to user mode.
func (s *Script) Sleep(d time.Duration) {
	s.returnAll()
	s.out.now += int64(d / tick)
}

// Lose runs f with every buffer full: its records are dropped and counted as lost.
func (s *Script) Lose(f func()) {
	s.losing = true
	f()
	s.losing = false
}

// Volume maps the start of NT paths to the start of DOS paths, as merging does.
func (s *Script) Volume(nt, dos string) {
	s.write(Record{Provider: systemPaths, Classic: true, ID: 35, Payload: s.payload().text(nt).text(dos).bytes})
}

func (s *Script) begin() {
	if s.options.NoKernel {
		return
	}
	s.mask(5)
	s.System = s.newProcess("System", 4, 0)
	base := s.address(0xFFFF_F800_1000_0000, 0x8200_0000)
	kernel := Module{Path: `\SystemRoot\system32\ntoskrnl.exe`, Base: base, Size: 0x100_0000}
	s.System.modules = []Module{kernel}
	s.kernel = Stack{kernel.At(0x6A_1230), kernel.At(0x62_4410), kernel.At(0x61_0A50), kernel.At(0x41_1C05)}
	s.listAtStart(s.System)
}

func (s *Script) mask(opcode uint8) {
	words := [9]uint32{0: 0x7, 4: 0x40, 8: 70}
	if s.options.NoHandleTracing {
		words[4] = 0
	}
	p := s.payload()
	for _, word := range words {
		p = p.u32(word)
	}
	s.writeKernel(kernelRecord{header: systemHeader, group: groupHeader, opcode: opcode, version: 2}, p)
}

func (s *Script) end() {
	s.returnAll()
	if s.options.NoKernel || s.options.NoEndRundown {
		return
	}
	s.mask(32)
	for _, pid := range slices.Sorted(maps.Keys(s.processes)) {
		p := s.processes[pid]
		p.list(opRundownEnd)
		for _, h := range p.handles {
			if h != nil && !s.options.NoHandleTracing {
				h.list()
			}
		}
	}
	for i, name := range s.types {
		s.writeKernel(kernelRecord{header: perfInfoHeader, group: groupObject, opcode: 37, version: 2},
			s.payload().u16(uint16(firstType+i)).u16(0).text(name))
	}
	s.listCachedStacks()
	s.writeKernel(kernelRecord{header: perfInfoHeader, group: groupHeader, opcode: 8, version: 2}, s.payload())
}

// firstType is the index of the first object type that a script uses; the others follow in order of use.
const firstType = 2

func (s *Script) typeIndex(name string) uint16 {
	i := slices.Index(s.types, name)
	if i < 0 {
		i, s.types = len(s.types), append(s.types, name)
	}
	return uint16(firstType + i)
}

// address chooses by the machine's pointer size.
func (s *Script) address(wide, narrow uint64) uint64 {
	if s.options.Bits32 {
		return narrow
	}
	return wide
}

// pool hands out numbers from 1, reusing the last freed first, as the kernel does with handles and memory.
type pool struct {
	last  uint32
	freed []uint32
}

func (p *pool) take() uint32 {
	if n := len(p.freed); n > 0 {
		number := p.freed[n-1]
		p.freed = p.freed[:n-1]
		return number
	}
	p.last++
	return p.last
}

func (p *pool) free(number uint32) { p.freed = append(p.freed, number) }
