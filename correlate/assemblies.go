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
	// loading holds the versions of those whose module is still to come.
	loading map[uint64]string
	// listed is the last row of a rundown, if it waits for its version, and listedID is its assembly.
	listed   *table.Module
	listedID uint64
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

// storeAssembly holds a row back until its version is known, which in a rundown comes with the next event.
func (c *Correlator) storeAssembly(p *process, e *clr.Module) {
	as := &p.managed.assemblies
	c.storeListed(as)
	row := &table.Module{
		At: at(e.Time), Owner: p.Owner, Op: opOf(e.Phase), Name: baseName(e.Path), Path: e.Path,
		ManagedID: int64(e.ID), PDBPath: e.PDBPath, PDBGUID: e.PDBGUID, PDBAge: int32(e.PDBAge),
	}
	if e.Phase == event.Seen {
		as.listed, as.listedID = row, e.Assembly
		return
	}
	row.Version = as.loading[e.Assembly]
	delete(as.loading, e.Assembly)
	c.emit(row)
}

func (c *Correlator) noteVersion(p *process, e *clr.Assembly) {
	as := &p.managed.assemblies
	if as.listed == nil || as.listedID != e.ID {
		as.loading[e.ID] = e.Version
		return
	}
	as.listed.Version = e.Version
	c.storeListed(as)
}

func (c *Correlator) storeListed(as *assemblies) {
	if as.listed != nil {
		c.emit(as.listed)
		as.listed = nil
	}
}

func (as *assemblies) rows(add func(Row)) {
	if as.listed != nil {
		add(as.listed)
	}
	for _, a := range slices.SortedFunc(maps.Values(as.extra), func(a, b *assembly) int {
		return cmp.Or(cmp.Compare(a.row.Nanos, b.row.Nanos), cmp.Compare(a.row.Handle, b.row.Handle))
	}) {
		add(&a.row)
	}
}
