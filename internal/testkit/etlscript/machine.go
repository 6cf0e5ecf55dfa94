package etlscript

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"
)

// Machine is a busy machine with one leak: the input for benchmarks. About 45% of its
// records are opens and closes, each with a stack of 30 frames. Zero fields take their defaults.
type Machine struct {
	Options
	// Records is how many records precede the end rundown, at least; 10 million by default.
	Records int64
	// DistinctStacks is 10,000 by default.
	DistinctStacks int
	// OpenAtOnce is how many handles are open through the middle of the trace, besides the leak; 2,000 by default.
	// They are closed before the end. Records must be well over four times as many.
	OpenAtOnce int
}

// The leak of a Machine: handles of one type, opened at one offset in the process's own image.
const (
	LeakProcess = "orders.exe"
	LeakPID     = 4312
	LeakType    = "Event"
	LeakOffset  = 0x1234
)

// Summary counts what a Machine wrote before its end rundown.
type Summary struct{ Records, HandleEvents, Leaked int64 }

// site is a place that opens handles, with the one that closes them.
type site struct {
	threads     []*Thread
	typeName    string
	open, close Stack
}

type held struct {
	handle *Handle
	site   *site
}

type machineRun struct {
	*Script
	random  *rand.Rand
	sites   []site
	summary Summary
}

// Write writes the trace. The same Machine always gives the same file.
func (m Machine) Write(path string) (Summary, error) {
	m.Records, m.CPUs = cmp.Or(m.Records, 10_000_000), cmp.Or(m.CPUs, 8)
	m.DistinctStacks, m.OpenAtOnce = cmp.Or(m.DistinctStacks, 10_000), cmp.Or(m.OpenAtOnce, 2_000)
	run := machineRun{random: rand.New(rand.NewPCG(1, 2))}
	err := Write(path, m.Options, func(s *Script) {
		run.Script, s.Step = s, 20*time.Microsecond
		run.work(m, run.populate(m.DistinctStacks))
	})
	return run.summary, err
}

// populate starts the processes and makes their sites. It returns the one that leaks.
func (r *machineRun) populate(stacks int) site {
	const processes, threadsEach, ownFrames = 40, 8, 22
	names := []string{"svchost.exe", "sqlservr.exe", "w3wp.exe", "explorer.exe", "msedge.exe", "lsass.exe", "indexer.exe", "backup.exe"}
	types := []string{"Event", "File", "Key", "Event", "Section", "File", "Key", "Mutant", "Semaphore", "Token"}
	libraries := make([]Module, 30)
	for i := range libraries {
		libraries[i] = Module{
			Path: fmt.Sprintf(`C:\apps\library%02d.dll`, i), Size: 0x40_0000,
			Base:    r.address(0x7FFA_0000_0000, 0x1000_0000) + uint64(i)<<24,
			PDBPath: fmt.Sprintf("library%02d.pdb", i), PDBGUID: [16]byte{byte(i), 1}, PDBAge: 1,
		}
	}
	// stack makes a call from an offset in the program, by one of many paths that share their outer frames.
	stack := func(p *Process, offset uint64) Stack {
		frames := []uint64{p.Exe.At(offset)}
		for depth := 1; depth < ownFrames; depth++ {
			callee := r.random.IntN(1 + (ownFrames-depth)*(ownFrames-depth))
			frames = append(frames, libraries[(depth+callee)%len(libraries)].At(uint64(0x1000+depth<<16+callee<<6)))
		}
		return p.StackAt(frames...)
	}
	threads := make([][]*Thread, processes)
	for i := range threads {
		name := names[i%len(names)]
		if i == 0 {
			name = LeakProcess
		}
		p := r.Running(name, uint32(LeakPID+4*i), libraries...)
		for range threadsEach {
			threads[i] = append(threads[i], p.Main.StartThread(nil))
		}
	}
	for i := range max(1, (stacks-1)/2) {
		t := threads[i%processes]
		p, offset := t[0].process, uint64(0x10000+i/processes<<7)
		r.sites = append(r.sites, site{t, types[i/processes%len(types)], stack(p, offset), stack(p, offset+0x40)})
	}
	return site{threads: threads[0], typeName: LeakType, open: stack(threads[0][0].process, LeakOffset)}
}

func (r *machineRun) work(m Machine, leak site) {
	const leakEvery, sampleEvery = 1000, 2
	// The pool is a queue, so each handle lives about as long as any other.
	pool := make([]held, m.OpenAtOnce)
	open := 0
	for n := 0; r.Records()+2*int64(open) < m.Records; n++ {
		slot := &pool[n%len(pool)]
		if slot.handle != nil {
			r.close(*slot)
		} else {
			open++
		}
		*slot = r.open(&r.sites[r.random.IntN(len(r.sites))])
		if n%sampleEvery == 0 {
			slot.site.threads[0].Sample()
		}
		if n%leakEvery == 0 {
			r.open(&leak)
			r.summary.Leaked++
		}
	}
	for _, h := range pool[:open] {
		r.close(h)
	}
	r.summary.Records = r.Records()
}

func (r *machineRun) thread(s *site) *Thread {
	r.summary.HandleEvents++
	return s.threads[r.random.IntN(len(s.threads))]
}

func (r *machineRun) open(s *site) held {
	h := r.thread(s).Open(s.typeName, s.open)
	if s.typeName == "File" {
		h.Named(`\Device\HarddiskVolume3\data\store\segment.dat`)
	}
	return held{h, s}
}

func (r *machineRun) close(h held) { r.thread(h.site).CloseAt(h.handle, h.site.close) }
