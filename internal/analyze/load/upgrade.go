package load

import (
	"slices"

	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// inferCapabilities stands in for the process_sights table in a trace that was stored without it.
func (t *Trace) inferCapabilities() {
	if slices.ContainsFunc(t.Processes, func(p *Process) bool { return len(p.Capabilities) > 0 }) {
		return
	}
	m := t.Manifest()
	for _, p := range t.Processes {
		seen := map[string]bool{}
		for _, g := range p.Groups {
			seen[g.Resource] = true
		}
		if p.PID == 0 || !p.target && len(seen) == 0 {
			continue
		}
		// A process with no kernel handles beside its GC handles came from a nettrace that was imported with an ETL file.
		mixedIn := len(m.Inputs) > 1 && seen[resource.GCHandle.Name] && !seen[resource.Handle.Name]
		capability := table.Capability{Method: table.SeenByEvents, Stacks: table.WholeStacks, Types: m.Settings["types"]}
		if m.Source == "nettrace" || m.Source == "eventpipe" || mixedIn {
			capability.Stacks = table.ManagedStacks
		} else if m.HandleTracing {
			seen[resource.Handle.Name], seen[resource.Thread.Name] = true, true
		}
		for _, kind := range []*resource.Kind{resource.Handle, resource.GCHandle, resource.Thread, resource.Timer} {
			if live := m.Source == "eventpipe" && kind != resource.Handle || m.Source == "etw" && p.Managed; live || seen[kind.Name] {
				p.Capabilities[kind.Name] = capability
			}
		}
		if !p.Sees(resource.Handle) {
			if capability.Method = table.NotSeen; m.Source == "eventpipe" || len(p.Allocations)+len(p.Finalizations) > 0 {
				capability.Method = table.SeenByFinalizers
			}
			p.Capabilities[resource.Handle.Name] = capability
		}
	}
}
