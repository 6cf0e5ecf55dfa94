//go:build linux

package linux

import (
	"maps"
	"slices"

	"leaktrace/internal/source"
)

// A list is what /proc showed of one process between two times. The process went on meanwhile, so a list
// is set against the table only once the records have caught up with it, and only where they are silent.
type list struct {
	began, ended int64
	gone         bool
	// entries holds every open number. Those that the table lacked have their details.
	entries map[int32]entry
}

type entry struct {
	link        string
	closeOnExec bool
}

// listing is a process's state between lists.
type listing struct {
	// listed is true once the descriptors that are older than the recording are known.
	listed, wasGone bool
	// attaching is true until every thread is followed. An unlisted process is watched only for its end.
	attaching, unlisted bool
	pending             *list
	// touched holds the numbers that records have mentioned since the last list began.
	touched map[int32]int64
	// strangers holds the links that the last list had and the table lacked.
	strangers map[int32]string
}

func (l *listing) touch(number int32, now int64) {
	if l.touched == nil {
		l.touched = map[int32]int64{}
	}
	l.touched[number] = now
}

// reconcile acts on a difference that two lists in a row agree on. A call can be under way during one.
func (t *tracker) reconcile(p *process, l *list) {
	t.release(p)
	if l.gone {
		if p.wasGone {
			t.end(p)
		}
		p.wasGone = true
	}
	if l.gone || p.unlisted {
		return
	}
	for _, d := range p.inOrder() {
		_, present := l.entries[d.number]
		switch {
		case d.opened > l.began:
		case present:
			d.listed, d.missed = l.began, false
			t.describe(p, d)
		case d.missed || t.formats == nil:
			t.close(p, 0, d, t.unseenClose())
		default:
			d.missed = true
		}
	}
	strangers := map[int32]string{}
	for _, number := range slices.Sorted(maps.Keys(l.entries)) {
		e := l.entries[number]
		_, touched := p.touched[number]
		if e.link == "" || p.descriptors[number] != nil || touched && t.formats != nil {
			continue
		}
		d := descriptor{number: number, closeOnExec: e.closeOnExec, opened: l.began, listed: l.began, link: e.link, linkRead: l.began}
		d.typeName, d.name = ReadLink(e.link)
		switch {
		case !p.listed:
			t.open(p, d, source.Older, nil)
		case p.strangers[number] == e.link || t.formats == nil:
			t.open(p, d, source.Found, nil)
		default:
			strangers[number] = e.link
		}
	}
	p.listed, p.strangers, p.owedLists = true, strangers, max(0, p.owedLists-1)
	maps.DeleteFunc(p.touched, func(_ int32, at int64) bool { return at < l.began })
}

// unseenClose is an ordinary one where no system calls are recorded at all.
func (t *tracker) unseenClose() source.DescriptorChange {
	if t.formats == nil {
		return source.Closed
	}
	return source.Vanished
}

func (t *tracker) describe(p *process, d *descriptor) {
	d.currentName(t.now)
	if sure := t.isSure(d); d.name != d.described || sure && !d.sure {
		d.described, d.sure = d.name, sure
		t.send(p, &source.Descriptor{Header: t.header(p, 0), Change: source.Described, Number: d.number, Name: d.name, Listed: sure})
	}
}
