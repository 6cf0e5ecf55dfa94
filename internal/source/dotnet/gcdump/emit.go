package gcdump

import (
	"slices"
	"strings"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
)

// emitter turns one process's dumps into the events that its runtime would have sent.
type emitter struct {
	event.Header
	sink    event.Sink
	types   map[[2]string]clr.TypeID
	modules map[string]uint64
}

func newEmitter(sink event.Sink, pid event.PID) *emitter {
	return &emitter{event.Header{PID: pid}, sink, map[[2]string]clr.TypeID{}, map[string]uint64{}}
}

func (e *emitter) send(d *dump) {
	const batch = 4096
	ids := e.sendTypes(d)
	nodes, edges := clr.Nodes{Header: e.Header}, clr.Edges{Header: e.Header}
	flush := func() {
		e.sink(&nodes)
		e.sink(&edges)
		nodes.Index, nodes.Nodes, edges.Index, edges.Targets = nodes.Index+1, nodes.Nodes[:0], edges.Index+1, edges.Targets[:0]
	}
	// owed carries each type's fraction of an object from one node to the next.
	owed := make([]float64, len(d.types))
	d.each(func(n *node) {
		if n.address == 0 {
			return
		}
		before := len(edges.Targets)
		for _, child := range n.children {
			if to := d.address(child); to != 0 {
				edges.Targets = append(edges.Targets, event.Address(to))
			}
		}
		owed[n.kind] += d.types[n.kind].standsFor
		whole := uint32(owed[n.kind] + 0.5)
		owed[n.kind] -= float64(whole)
		nodes.Nodes = append(nodes.Nodes, clr.Node{
			Address: event.Address(n.address), Size: uint64(n.size), Edges: uint64(len(edges.Targets) - before), Type: ids[n.kind], Unlisted: whole - 1,
		})
		if len(nodes.Nodes) == batch {
			flush()
		}
	})
	flush()
	e.sendRoots(d)
	e.sink(&clr.SavedDump{Header: e.Header, Sampled: d.sampled, Cut: d.count() >= cutAtNodes && d.pid == 0})
}

func (e *emitter) sendTypes(d *dump) []clr.TypeID {
	ids, used, lists := make([]clr.TypeID, len(d.types)), make([]bool, len(d.types)), make([]bool, len(d.types))
	searched := map[int32]bool{}
	d.each(func(n *node) {
		used[n.kind] = used[n.kind] || n.address != 0
		lists[n.kind] = lists[n.kind] || d.listsItsOwnKind(n, searched)
	})
	for i, t := range d.types {
		if !used[i] {
			continue
		}
		name := runtimeName(t.name)
		key := [2]string{name, t.module}
		if e.types[key] == 0 {
			e.types[key] = clr.TypeID(len(e.types) + 1)
			array := arrayName.MatchString(name)
			delegate := !array && t.size == d.delegateBytes() && (lists[i] || delegateName.MatchString(name))
			e.sink(&clr.Type{Header: e.Header, ID: e.types[key], Module: e.module(t.module), Name: name, Array: array, Delegate: delegate})
		}
		ids[i] = e.types[key]
	}
	return ids
}

// A dump does not mark delegates. All have this size, and are known by their names or by their lists of subscribers.
func (d *dump) delegateBytes() int32 { return 8 * d.pointerBytes }

func (d *dump) listsItsOwnKind(n *node, searched map[int32]bool) bool {
	const mostFields = 4
	if n.size != d.delegateBytes() || len(n.children) > mostFields {
		return false
	}
	return slices.ContainsFunc(n.children, func(child int32) bool {
		var list node
		if !strings.HasPrefix(d.types[d.kindOf(child)].name, "System.Object[]") || searched[child] {
			return false
		}
		searched[child] = true
		_, _ = d.decode(child, &list)
		return len(list.children) > 1 && !slices.ContainsFunc(list.children, func(item int32) bool { return d.kindOf(item) != n.kind })
	})
}

func (e *emitter) module(path string) uint64 {
	if path != "" && e.modules[path] == 0 {
		e.modules[path] = uint64(len(e.modules) + 1)
		e.sink(&clr.Module{Header: e.Header, Phase: event.Seen, ID: e.modules[path], Path: path})
	}
	return e.modules[path]
}

func (e *emitter) sendRoots(d *dump) {
	roots, statics, dependents := clr.Roots{Header: e.Header}, clr.Statics{Header: e.Header}, clr.Dependents{Header: e.Header}
	d.eachRoot(func(r rooting, index int32) {
		switch r.Object = event.Address(d.address(index)); {
		case r.static:
			statics.Statics = append(statics.Statics, clr.Static{Object: r.Object, Field: r.field, ThreadLocal: r.threadStatic})
		case r.dependent:
			dependents.Dependents = append(dependents.Dependents, clr.Dependent{Value: r.Object})
		default:
			roots.Roots = append(roots.Roots, r.Root)
		}
	})
	e.sink(&roots)
	e.sink(&statics)
	e.sink(&dependents)
}

// eachRoot visits the objects that the groups beneath the root hold.
func (d *dump) eachRoot(visit func(r rooting, index int32)) {
	type group struct {
		rooting
		index int32
	}
	const otherRoot = clr.HandleRoot + 1
	var n node
	seen := map[int32]bool{d.root: true}
	for pending := []group{{rooting{Root: clr.Root{Kind: otherRoot}}, d.root}}; len(pending) > 0; pending = pending[1:] {
		g := pending[0]
		if d.offset(g.index) == 0 {
			continue
		}
		_, _ = d.decode(g.index, &n)
		way := g.within(d.types[n.kind].name)
		for _, child := range n.children {
			if d.address(child) != 0 {
				visit(way, child)
			} else if !seen[child] {
				seen[child], pending = true, append(pending, group{way, child})
			}
		}
	}
}
