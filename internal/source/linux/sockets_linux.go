package linux

import (
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"leaktrace/internal/proc/pace"
	"leaktrace/internal/source/linux/sockets"
)

const (
	// New sockets are looked up this often, unless that would take over one part in lookupShare of a processor.
	lookupPeriod, lookupShare = pace.Beat, 20
	// refreshPeriod is how often the states of the others are read again.
	refreshPeriod = 5 * time.Second
)

// nameSockets runs beside the pump, since the system's tables can take longer to read than a ring takes to fill.
func (s *Source) nameSockets() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	refreshed := time.Now()
	for pause, last := lookupPeriod, false; !last; {
		select {
		case <-s.frozen:
			last = true
		case <-time.After(pace.Next(pause)):
		}
		all, fresh := s.openSockets()
		if !fresh && !last && time.Since(refreshed) < refreshPeriod {
			continue
		}
		// The clock would overstate the cost on a busy machine.
		began := threadTime()
		s.lookUp(all)
		pause, refreshed = max(lookupPeriod, lookupShare*(threadTime()-began)), time.Now()
	}
}

func threadTime() time.Duration {
	var spent unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &spent) // every kernel has this clock
	return time.Duration(spent.Nano())
}

// openSocket is a descriptor and its link, which can be read without the lock.
type openSocket struct {
	*descriptor
	link string
}

// openSockets lists them by process, and reports whether any has yet to be looked up.
func (s *Source) openSockets() (all map[uint32][]openSocket, fresh bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all = map[uint32][]openSocket{}
	for pid, p := range s.tracker.processes {
		for _, d := range p.descriptors {
			if strings.HasPrefix(d.link, "socket:") && d.linkRead < s.tracker.now {
				all[pid] = append(all[pid], openSocket{d, d.link})
				fresh = fresh || !d.lookedUp
			}
		}
	}
	return all, fresh
}

func (s *Source) lookUp(all map[uint32][]openSocket) {
	networks := map[string]*sockets.Network{}
	for pid, open := range all {
		namespace, err := os.Readlink(procPath(pid, "ns/net"))
		if err != nil {
			continue
		}
		if networks[namespace] == nil {
			networks[namespace] = sockets.NetworkOf(pid)
		}
		names := make([]string, len(open))
		for i, socket := range open {
			names[i] = networks[namespace].Name(socket.link, fdPath(pid, socket.number))
		}
		s.mu.Lock()
		for i, socket := range open {
			s.tracker.nameSocket(socket.descriptor, names[i])
		}
		s.mu.Unlock()
	}
}

// nameSocket takes an empty name for a socket that had gone.
func (t *tracker) nameSocket(d *descriptor, name string) {
	if d.lookedUp = true; name == "" || d.owner.descriptors[d.number] != d {
		return
	}
	// A connection leaves the system's tables when it ends, though its descriptor is still open.
	if was := strings.Fields(d.name); name == sockets.Unconnected && len(was) == 3 && was[0] == "tcp" {
		name = "tcp " + was[1] + " CLOSED"
	}
	d.name = name
	t.describe(d.owner, d)
}
