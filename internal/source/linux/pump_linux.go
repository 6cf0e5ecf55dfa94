package linux

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"leaktrace/event"
	"leaktrace/internal/proc/pace"
	"leaktrace/internal/source/linux/perf"
)

// pump reads the rings and /proc until the source is frozen.
func (s *Source) pump() {
	var namer sync.WaitGroup
	namer.Go(s.nameSockets)
	for lookedForProcessors := perf.Now(); ; {
		select {
		case <-s.frozen:
			s.finish(&namer)
			return
		default:
		}
		if now := perf.Now(); now-lookedForProcessors > int64(processorsPeriod) {
			lookedForProcessors = now
			s.followNewProcessors()
		}
		switch quiet := time.Duration(perf.Now() - s.lastBusy); {
		case s.session == nil:
			time.Sleep(idlePause)
		case quiet < busyTime:
			s.session.Wait(busyPause, s.frozen)
		case quiet < quietTime:
			s.session.Wait(idlePause, s.frozen)
		default:
			s.session.Wait(pace.Next(pace.Beat), s.frozen)
		}
		s.step(false)
	}
}

// finish takes the two lists that a difference needs, and counts the losses that no record reported.
func (s *Source) finish(namer *sync.WaitGroup) {
	// A runtime's stream stops at the same moment, so this must be quick.
	for range 3 {
		s.step(true)
		time.Sleep(2 * settleTime)
	}
	var lost uint64
	if s.session != nil {
		lost = s.session.Stop()
	}
	namer.Wait()
	s.step(false)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.host.forgetImages()
	for _, p := range s.tracker.processes {
		s.tracker.giveUp(p, errEndedFirst)
	}
	if s.session != nil && lost > s.session.Reported() {
		s.tracker.lose(lost - s.session.Reported())
	}
	s.queue.add(s.batch, event.Time(perf.Now()-s.origin), true)
}

// step takes in what has happened.
func (s *Source) step(list bool) {
	s.mu.Lock()
	t, until := s.tracker, perf.Now()-int64(settleTime)
	var records int64
	if s.session != nil {
		s.session.Read(until, func(r *perf.Record) {
			records++
			t.consume(r)
		})
	}
	t.now = max(t.now, until)
	for _, p := range t.processes {
		if l := p.pending; l != nil && l.ended < t.now {
			p.pending = nil
			t.reconcile(p, l)
			// Descriptors that come with no event show only in the lists, so those must not slow down.
			if len(p.strangers) > 0 {
				s.lastBusy = perf.Now()
			}
		}
	}
	named := s.readNames()
	if began := perf.Now(); list || began >= s.nextListing {
		records += s.takeLists()
		period, share := listingPeriod, int64(listingShare)
		if s.session == nil {
			share = soleListingShare
		} else if began-s.lastBusy > int64(quietTime) {
			period = quietListingPeriod
		}
		s.nextListing = began + max(int64(period), share*(perf.Now()-began))
	}
	batch, escapees := s.batch, t.escapees
	s.batch, t.escapees = nil, nil
	s.mu.Unlock()
	for _, p := range escapees {
		s.recapture(p)
	}
	s.records.Add(records)
	s.queue.add(batch, event.Time(until-s.origin), false)
	// A few descriptors that came and went, as a runtime's own do, are no reason to read more often.
	if named || len(batch) > fewEvents || slices.ContainsFunc(batch, isProcess) {
		s.lastBusy = perf.Now()
	}
}

func isProcess(e event.Event) bool {
	_, is := e.(*event.Process)
	return is
}

// followNewProcessors serves a virtual machine that has been given more. What ran on them until now counts as a loss.
func (s *Source) followNewProcessors() {
	if s.session == nil {
		return
	}
	cpus, err := s.session.AddProcessors()
	if len(cpus) == 0 {
		return
	}
	for _, pid := range s.Processes() {
		tids, _ := numbersIn(procPath(uint32(pid), "task"))
		err = cmp.Or(err, s.follow(tids, cpus...))
	}
	if err != nil {
		s.options.Missed(fmt.Sprintf("The machine gained processors, on which nothing was recorded: %v.", err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tracker.lose(1)
}

// recapture follows a process that has escaped. Only root may, as a rule.
func (s *Source) recapture(p *process) {
	if err := s.attach(p.pid); err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		p.attaching = false
		s.tracker.giveUp(p, fmt.Errorf("leaktrace could not follow it again (%w)", err))
	}
}

// readNames reads the links of the new descriptors that are still open, which are few unless they leak.
func (s *Source) readNames() (named bool) {
	t := s.tracker
	for _, d := range t.unnamed {
		hasName := d.typeName == "File" || d.typeName == "Socket" || d.typeName == "Memfd"
		if p := d.owner; hasName && d.link == "" && p.descriptors[d.number] == d && !p.muted {
			d.link = linkOf(p.pid, d.number)
			d.linkRead, named = perf.Now(), true
		}
	}
	t.unnamed = t.unnamed[:0]
	return named
}

func (s *Source) takeLists() (taken int64) {
	t := s.tracker
	family := sync.OnceValue(childrenByParent)
	for _, pid := range slices.Collect(maps.Keys(t.processes)) {
		p := t.processes[pid]
		if p.pending != nil || p.attaching {
			continue
		}
		if s.session == nil {
			s.lookForChanges(p, family()[pid])
		}
		if p.pending = takeList(p); p.pending != nil {
			taken++
		}
	}
	return taken
}

// lookForChanges stands in for the records of forks and new programs.
func (s *Source) lookForChanges(p *process, children []uint32) {
	t := s.tracker
	for _, child := range children {
		if t.processes[child] == nil {
			t.adopt(child, "")
		}
	}
	if name, commandLine, wanted := t.identify(p.pid, ""); commandLine != "" && commandLine != p.commandLine {
		t.become(p, name, commandLine, wanted)
	}
}
