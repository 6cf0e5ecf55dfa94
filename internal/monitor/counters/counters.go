// Package counters reads what the system already counts for each process. It traces nothing.
package counters

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/resource"
	"leaktrace/internal/source"
)

// Counter is one thing that the system counts.
type Counter uint8

// The counters. Handles are descriptors outside Windows, and Memory is the bytes that a process shares with no file.
const (
	Handles Counter = iota
	GDI
	User
	Threads
	Memory
)

// All lists the counters in the order of a table.
var All = [...]Counter{Handles, GDI, User, Threads, Memory}

var names = [len(All)]string{"handles", "gdi", "user", "threads", "memory"}

func (c Counter) String() string { return names[c] }

// Named finds a counter by the name that String gives.
func Named(name string) (c Counter, found bool) {
	i := slices.Index(names[:], strings.ToLower(name))
	return Counter(max(i, 0)), i >= 0
}

// Resource is the counter's value in the resource column.
func (c Counter) Resource() string {
	return [len(All)]*resource.Kind{resource.Handle, resource.GDI, resource.User, resource.Thread, resource.Object}[c].Name
}

// Format writes a count for people.
func (c Counter) Format(n int64) string {
	if c == Memory {
		return humanize.IBytes(uint64(n))
	}
	return humanize.Comma(n)
}

// Unknown is a count that the system does not keep, or may not tell.
const Unknown = -1

// Instance tells a process from an earlier one with the same pid.
type Instance struct {
	PID     int32
	started int64
}

// Process is one reading of one process.
type Process struct {
	Instance
	// Name is the program's, which for `dotnet app.dll` is app. image is the system's name for the process.
	Name, image string
	Counts      [len(All)]int64
}

func unread(pid int32, started int64, image string) Process {
	return Process{Instance: Instance{pid, started}, image: image, Counts: [len(All)]int64{Unknown, Unknown, Unknown, Unknown, Unknown}}
}

// Is matches either name of a process, in any case, with or without an extension.
func (p *Process) Is(name string) bool {
	wanted := source.Stem(name)
	return source.Stem(p.Name) == wanted || source.Stem(p.image) == wanted
}

// Reader reads every process again and again. Its zero value is ready.
type Reader struct {
	known  map[Instance]Process
	buffer []byte
}

// Read lists the running processes.
func (r *Reader) Read() ([]Process, error) {
	all, err := r.list()
	known := make(map[Instance]Process, len(all))
	for i := range all {
		p := &all[i]
		// A command line costs more than all the counters, and changes only with the image.
		if before, ok := r.known[p.Instance]; ok && before.image == p.image {
			p.Name = before.Name
		} else {
			p.Name = programName(p)
		}
		known[p.Instance] = *p
	}
	r.known = known
	return all, err
}

// Limit is the count at which a process starts to fail, or 0 if none is known.
func (p *Process) Limit(c Counter) int64 {
	if c != Memory {
		return limit(p.PID, c)
	}
	return p.Counts[Memory] + proc.MemoryRoom(event.PID(p.PID))
}

// Usage is a count that has a limit. Resource is its value in the resource column.
type Usage struct {
	Resource     string
	Count, Limit int64
}
