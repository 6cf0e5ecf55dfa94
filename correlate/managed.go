package correlate

import (
	"cmp"
	"maps"
	"slices"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

// managed is the state of a process's .NET runtime.
type managed struct {
	framework   bool
	types       map[clr.TypeID]*managedType
	allocations allocations
	collector   collector
	finalizer   finalizer
	gcHandles   map[event.Address]*handle
	threads     managedThreads
	timers      timers
	assemblies  assemblies
	snapshots   snapshots
	recent      map[event.TID]*recent
}

// managedType may get its name only after its first use.
type managedType struct{ name, sampleName string }

const unknownType = "(unknown type)"

func (t *managedType) String() string { return cmp.Or(t.name, t.sampleName, unknownType) }

// recent is what a thread last did, which explains the stackless events that follow on it.
type recent struct {
	allocated *managedType
	// strongHandle is the last that it set. Just before it starts a Thread, that is the Thread's own.
	strongHandle event.Address
}

func newManaged() *managed {
	return &managed{
		types:       map[clr.TypeID]*managedType{},
		allocations: allocations{byKey: map[allocationKey]*allocationSite{}},
		finalizer:   finalizer{counts: map[allocationKey]int64{}},
		gcHandles:   map[event.Address]*handle{},
		threads:     managedThreads{map[uint64]startingThread{}, map[uint64]event.TID{}, map[event.Address]event.TID{}},
		timers:      timers{byID: map[uint64]*timer{}, runs: map[timerRun]int64{}},
		assemblies:  assemblies{extra: map[uint64]*assembly{}, files: map[string]bool{}, loading: map[uint64]string{}},
		recent:      map[event.TID]*recent{},
	}
}

func (m *managed) typeOf(id clr.TypeID) *managedType {
	t := m.types[id]
	if t == nil {
		t = new(managedType)
		m.types[id] = t
	}
	return t
}

func (m *managed) recentOn(tid event.TID) *recent {
	r := m.recent[tid]
	if r == nil {
		r = new(recent)
		m.recent[tid] = r
	}
	return r
}

func (c *Correlator) runtimeEvent(p *process, e event.Event) {
	if p.managed == nil {
		p.managed = newManaged()
	}
	switch e := e.(type) {
	case *clr.Allocation:
		c.allocate(p, e)
	case *clr.SetHandle:
		c.setGCHandle(p, e)
	case *clr.DestroyHandle:
		c.destroyGCHandle(p, e)
	case *event.GC:
		c.collection(p, e)
	case *clr.GenerationRange:
		p.managed.collector.addRange(e)
	case *clr.Survivors:
		p.managed.collector.addSurvivors(e)
	case *clr.HeapStats:
		c.heapStats(p, e)
	case *clr.Finalizers:
		c.finalizerPass(p, e)
	case *clr.Finalize:
		p.managed.stall(p.Owner, c.now, c.emit)
		p.managed.finalize(e)
	case *clr.ThreadSample:
		c.emit(&table.ThreadSample{At: at(e.Time), Owner: p.Owner, TID: int64(e.TID), Stack: c.stack(p, &e.Header).ID()})
	case *clr.Thread:
		c.runtimeThread(p, e)
	case *clr.Timer:
		c.timer(p, e)
	case *clr.Nodes, *clr.Edges, *clr.Roots, *clr.Statics, *clr.Dependents:
		c.dumpEvent(p, e)
	case *clr.SavedDump:
		if d := p.managed.snapshots.open; d != nil {
			d.saved = e
			c.closeDump(p)
		}
	default:
		c.runtimeFact(p, e)
	}
}

// runtimeFact stores the events that only name things.
func (c *Correlator) runtimeFact(p *process, e event.Event) {
	when := at(e.Head().Time)
	switch e := e.(type) {
	case *clr.Runtime:
		p.managed.snapshots.setRuntime(e)
		name := ".NET "
		if p.managed.framework = e.Framework; e.Framework {
			name = ".NET Framework "
		}
		c.emit(&table.Process{At: when, Owner: p.Owner, Op: table.OpSeen, CommandLine: e.CommandLine, Runtime: name + e.Version, Target: true})
	case *clr.Type:
		if t := p.managed.typeOf(e.ID); e.Name != "" && t.name != e.Name {
			t.name = e.Name
			c.emit(&table.ManagedType{
				Owner: p.Owner, TypeID: int64(e.ID), Name: e.Name, ManagedID: int64(e.Module),
				Delegate: e.Delegate, Finalizable: e.Finalizable, Array: e.Array,
			})
		}
	case *clr.Method:
		if e.Phase == event.End {
			p.stacks.unload(e.Start, uint64(e.Size))
		}
		c.emit(&table.Method{
			At: when, Owner: p.Owner, Op: opOf(e.Phase), MethodID: int64(e.ID), ReJIT: int64(e.ReJIT), ManagedID: int64(e.Module),
			Start: int64(e.Start), Size: int32(e.Size), Token: int32(e.Token), TypeName: e.TypeName, Name: e.Name, Dynamic: e.Dynamic, Unoptimized: e.Unoptimized,
		})
	case *clr.ILMap:
		c.emit(&table.ILMap{At: when, Owner: p.Owner, MethodID: int64(e.Method), ReJIT: int64(e.ReJIT), IL: slices.Clone(e.IL), Native: slices.Clone(e.Native)})
	case *clr.Module:
		c.countAssembly(p, e)
		c.storeAssembly(p, e)
	case *clr.Assembly:
		c.noteVersion(p, e)
	}
}

func (c *Correlator) managedRemainder(p *process, add func(Row)) {
	m := p.managed
	for _, h := range inOpenOrder(maps.Values(m.gcHandles), len(m.gcHandles)) {
		c.outstandingRows(h, false, add)
	}
	m.collector.rows(add)
	m.allocations.rows(p.Owner, add)
	m.finalizer.rows(p.Owner, add)
	m.stall(p.Owner, c.now, add)
	m.assemblies.rows(add)
	m.timers.rows(p.Owner, c.now, add)
	c.snapshotRemainder(p, add)
}
