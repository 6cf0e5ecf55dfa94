package correlate

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

// unloadTime is how long before its exit a process unloads every assembly.
const unloadTime = event.Time(time.Second)

// assemblies follows those that were generated, or loaded again. Of first loads a program has only so many.
type assemblies struct {
	extra map[uint64]*assembly
	files map[string]bool
}

type assembly struct {
	counter *counter
	row     table.Unclosed
}

func (c *Correlator) countAssembly(p *process, e *clr.Module) {
	as := &p.managed.assemblies
	c.settleDeferred(p)
	generated := !strings.ContainsAny(e.Path, `/\`)
	switch a := as.extra[e.ID]; {
	case e.Phase == event.Start && (generated || as.files[e.Path]):
		k := p.counter(c.stack(p, &e.Header), resource.Assembly.Name, "Assembly", table.FromEvent, "")
		as.extra[e.ID] = &assembly{k, table.Unclosed{At: at(e.Time), Group: k.Group, Handle: int64(e.ID), TID: int64(e.TID), Name: baseName(e.Path)}}
		c.countOpen(p, k)
	case e.Phase == event.End && a != nil:
		delete(as.extra, e.ID)
		life := c.now - event.Time(a.row.Nanos)
		p.deferred = append(p.deferred, deferredClose{c.now + unloadTime, func(exited bool) {
			if exited {
				c.emit(&a.row)
			} else {
				c.countClose(p, a.counter, byCode, life)
			}
		}})
	case !generated:
		as.files[e.Path] = true
	}
}

func (as *assemblies) rows(add func(Row)) {
	for _, a := range slices.SortedFunc(maps.Values(as.extra), func(a, b *assembly) int {
		return cmp.Or(cmp.Compare(a.row.Nanos, b.row.Nanos), cmp.Compare(a.row.Handle, b.row.Handle))
	}) {
		add(&a.row)
	}
}
