//go:build linux

package linux

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"strings"

	"leaktrace/event"
	"leaktrace/internal/source"
	"leaktrace/internal/source/linux/perf"
)

// descriptor is one entry of a process's table. Times are by the records' clock.
type descriptor struct {
	owner          *process
	number         int32
	typeName, name string
	closeOnExec    bool
	opened         int64
	by             uint32
	// listed is when /proc last showed it, and missed is true if the last listing did not.
	listed int64
	missed bool
	// link is what /proc gave for its number at the time linkRead. That is this descriptor if it was still open then.
	link     string
	linkRead int64
	// lookedUp is true once the system's tables have been searched for a socket.
	lookedUp bool
	// described is the name that was last sent, and sure the Listed that was.
	described string
	sure      bool
}

// dotnetFinalizer is the name that the runtime gives that thread.
const dotnetFinalizer = ".NET Finalizer"

// sample takes the entry to a system call or the exit from it. Every tracepoint has the call's number, then its arguments or result.
func (t *tracker) sample(p *process, r *perf.Record) {
	data := r.Tracepoint
	f, known := t.formats[uint16(word(data, 0))]
	c, by := t.calls[int32(word(data, 1))], p.thread(r.TID)
	if !known || c == nil {
		return
	}
	if f.entry {
		by.entered, by.path, by.arguments = c, f.textIn(data), [4]uint64{word(data, 2), word(data, 3), word(data, 4), word(data, 5)}
		t.enter(p, r, c, by)
		return
	}
	var arguments [4]uint64
	for i, place := range t.machine.arguments {
		arguments[i] = word(r.Registers, place)
	}
	path := ""
	if by.entered == c {
		arguments[0], path = by.arguments[0], by.path
	}
	if by.entered = nil; int64(word(data, 2)) >= 0 {
		t.leave(p, r, c, arguments, path)
	}
}

// textIn reads a field that holds a length and an offset.
func (f format) textIn(data []byte) string {
	if f.text == 0 || len(data) < f.text+4 {
		return ""
	}
	at, length := int(binary.LittleEndian.Uint16(data[f.text:])), int(binary.LittleEndian.Uint16(data[f.text+2:]))
	text, _, _ := bytes.Cut(data[min(at, len(data)):min(at+length, len(data))], []byte{0})
	return string(text)
}

func (t *tracker) enter(p *process, r *perf.Record, c *call, by *thread) {
	a := by.arguments
	d := p.descriptors[int32(a[0])]
	switch c.effect {
	case closes:
		// A record that reached its ring late may be of the number's previous use.
		if p.touch(int32(a[0]), t.now); d != nil && d.opened <= r.Time {
			how := source.Closed
			if by.name == dotnetFinalizer && d.by != r.TID || p.runsGoFinalizer(t, r) {
				how = source.Finalized
			}
			t.close(p, r.TID, d, how)
		}
	case closesRange:
		for _, d := range p.inOrder() {
			if uint32(d.number) < uint32(a[0]) || uint32(d.number) > uint32(a[1]) {
				continue
			} else if d.closeOnExec = true; a[2]&rangeCloExec == 0 {
				t.close(p, r.TID, d, source.Closed)
			}
		}
	case controls:
		switch command, fcntl := uint32(a[1]), c.name == "fcntl"; {
		case d == nil:
		case fcntl && command == setFD:
			d.closeOnExec = a[2]&1 != 0
		case !fcntl && (command == setCloExec || command == clearCloExec):
			d.closeOnExec = command == setCloExec
		}
	case starts:
		by.start = t.startOf(p, r, c, a)
	case unmaps:
		t.unmap(p, r.TID, a[0], a[0]+a[1])
	case endsThread:
		// Its joiner can wake before the record of its end is written.
		if by.startedBy.stackTop != 0 {
			p.ended = append(p.ended, by.startedBy)
		}
		by.startedBy = start{}
	case endsAll:
		p.status = int32(a[0] & 0xff)
	}
}

func (t *tracker) leave(p *process, r *perf.Record, c *call, a [4]uint64, path string) {
	d := descriptor{number: int32(word(r.Tracepoint, 2)), typeName: c.typeName, name: path, by: r.TID, opened: r.Time}
	d.closeOnExec = c.closeOnExec == always || a[c.flags]&c.closeOnExec != 0
	old := p.descriptors[d.number]
	switch c.effect {
	case starts:
		// The number is stored for the parent, once the child has its copy of the table.
		if s := p.thread(r.TID).start; s.pidfdAt != 0 {
			number, onStack := t.copyOf(r).Word(s.pidfdAt)
			d.number, d.typeName, d.closeOnExec = int32(number), "Pidfd", true
			if !onStack {
				d.number = p.lowestFree()
			}
			t.open(p, d, source.Created, s.stack)
		}
		p.thread(r.TID).start = start{}
	case opens:
		if d.typeName == "" {
			d.typeName, d.name = ReadLink(t.link(p.pid, d.number))
		}
		// signalfd can return the descriptor that it was given, and a thread that is followed twice reports twice.
		if repeated := old != nil && old.typeName == d.typeName && old.by == d.by && d.opened-old.opened < echoNanos; !repeated && (old == nil || c.typeName != "Signalfd") {
			t.release(p)
			t.open(p, d, source.Created, t.stackOf(p, r))
		}
	case opensPair:
		t.release(p)
		stack := t.stackOf(p, r)
		both, onStack := t.copyOf(r).Word(a[c.pair])
		for _, number := range []int32{int32(both), int32(both >> 32)} {
			if d.number = number; !onStack {
				d.number = p.lowestFree()
			}
			t.open(p, d, source.Created, stack)
		}
	case controls:
		switch command, fcntl := uint32(a[1]), c.name == "fcntl"; {
		case fcntl && (command == dupFD || command == dupFDCloExec):
			d.closeOnExec = command == dupFDCloExec
			t.duplicate(p, r, d, int32(a[0]))
		case !fcntl && command == openTerminalPeer:
			d.typeName, d.closeOnExec = "File", a[2]&cloExec != 0
			t.open(p, d, source.Created, t.stackOf(p, r))
		}
	case copies:
		if d.number != int32(a[0]) {
			t.duplicate(p, r, d, int32(a[0]))
		}
	}
}

// echoNanos is how far apart two reports of one call can be.
const echoNanos = 20_000

func (p *process) lowestFree() (number int32) {
	for p.descriptors[number] != nil {
		number++
	}
	return number
}

// duplicate also closes the target of dup2 and dup3, for which there is no event. What takes its place is the same slot put to
// another use, as when output is redirected and restored, so a standard stream never becomes a site's.
func (t *tracker) duplicate(p *process, r *perf.Record, d descriptor, from int32) {
	if original := p.descriptors[from]; original != nil {
		d.typeName, d.name = original.typeName, original.currentName(t.now)
	} else {
		d.typeName, d.name = ReadLink(t.link(p.pid, from))
	}
	if old := p.descriptors[d.number]; old != nil {
		t.close(p, r.TID, old, source.Closed)
	}
	if d.number < standardStreams {
		t.open(p, d, source.Redirected, nil)
		return
	}
	t.open(p, d, source.Duplicated, t.stackOf(p, r))
}

func (t *tracker) open(p *process, d descriptor, change source.DescriptorChange, stack []event.Address) {
	if old := p.descriptors[d.number]; old != nil {
		t.close(p, 0, old, source.Vanished)
	}
	if d.typeName == "Socket" && (d.name == "" || d.name == "socket") {
		d.name = source.UnnamedSocket
	} else if d.name == "" && d.typeName != "File" {
		d.name = strings.ToLower(d.typeName)
	}
	d.owner, d.described = p, d.name
	p.descriptors[d.number], t.unnamed = &d, append(t.unnamed, &d)
	p.touch(d.number, t.now)
	e := &source.Descriptor{Header: t.header(p, d.by), Change: change, Number: d.number, Type: d.typeName, Name: d.name}
	e.Stack = stack
	t.send(p, e)
}

func (t *tracker) inherit(child, parent *process, creator event.Header) {
	for _, original := range parent.inOrder() {
		d := &descriptor{owner: child, number: original.number, typeName: original.typeName, name: original.currentName(t.now), closeOnExec: original.closeOnExec, opened: t.now}
		if original.linkRead < t.now && original.typeName == "Socket" {
			d.link, d.linkRead, d.lookedUp = original.link, original.linkRead, true
		}
		child.descriptors[d.number], d.described = d, d.name
		t.send(child, &source.Descriptor{Header: creator, Change: source.Inherited, Child: event.PID(child.pid), Number: d.number, Type: d.typeName, Name: d.name})
	}
}

func (t *tracker) close(p *process, tid uint32, d *descriptor, how source.DescriptorChange) {
	delete(p.descriptors, d.number)
	p.touch(d.number, t.now)
	t.send(p, &source.Descriptor{Header: t.header(p, tid), Change: how, Number: d.number, Name: d.currentName(t.now), Listed: t.isSure(d)})
}

// isSure is true if no lost record can have been the descriptor's close.
func (t *tracker) isSure(d *descriptor) bool { return max(d.opened, d.listed) > t.lastLoss }

// currentName takes in the link that was read, once the descriptor is known to have lasted until then.
func (d *descriptor) currentName(now int64) string {
	if typeName, name := ReadLink(d.link); d.linkRead != 0 && d.linkRead < now && typeName != "Socket" {
		d.name = cmp.Or(name, d.name)
	}
	return d.name
}

// ReadLink takes the target of a link in /proc/PID/fd.
func ReadLink(link string) (typeName, name string) {
	kind, rest, _ := strings.Cut(link, ":")
	switch kind {
	case "socket", "pipe", "pidfd":
	case "/memfd":
		return "Memfd", "memfd:" + strings.TrimSuffix(rest, " (deleted)")
	case "anon_inode":
		if kind = strings.Replace(strings.Trim(rest, "[]"), "eventpoll", "epoll", 1); kind == "" {
			return "File", link
		}
	default:
		return "File", link
	}
	return strings.ToUpper(kind[:1]) + kind[1:], kind
}
