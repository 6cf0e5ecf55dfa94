package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// nameNeighbour says which other process has a part in a finding: as the opener, as an heir, or as the one that was to close them.
func (f *Facts) nameNeighbour(it *item) error {
	if !it.suspects(it.Resource) {
		return nil
	}
	var heirs []*load.Process
	var closedElsewhere int64
	for _, g := range it.cluster.Groups {
		heirs, closedElsewhere = append(heirs, g.Heirs...), closedElsewhere+g.ClosedElsewhere
	}
	switch calls := it.main.Calls; {
	case heirs != nil:
		it.OtherProcess = nameAll(heirs)
		it.Evidence += ": " + it.OtherProcess
	case calls != nil && calls.Owner.Process != it.ProcessKey:
		it.OtherProcess = f.Process(calls.Owner).String()
	case closedElsewhere > 0 && 2*closedElsewhere >= it.Opened-it.Outstanding:
		return f.nameCloser(it)
	}
	return nil
}

// nameAll reads "worker.exe (pid 80)" or "worker.exe (12 processes)", for the commonest name.
func nameAll(processes []*load.Process) string {
	byName := map[string]map[int32]bool{}
	for _, p := range processes {
		if byName[p.Name] == nil {
			byName[p.Name] = map[int32]bool{}
		}
		byName[p.Name][p.PID] = true
	}
	name := slices.MaxFunc(slices.Sorted(maps.Keys(byName)), func(a, b string) int { return len(byName[a]) - len(byName[b]) })
	if pids := slices.Collect(maps.Keys(byName[name])); len(pids) == 1 {
		return finding.ProcessName(name, pids[0])
	}
	return fmt.Sprintf("%s (%d processes)", name, len(byName[name]))
}

// nameCloser serves a site whose handles another program closes. It matches each survivor with the instance of that program that started nearest to it.
func (f *Facts) nameCloser(it *item) error {
	closers := map[int32]bool{}
	err := trace.Scan(f.Reader, func(e *table.HandleEvent) {
		if e.Process == it.ProcessKey && e.Type == it.main.Type && e.ClosedBy == table.ByOtherProcess {
			closers[e.ActorPID] = true
		}
	})
	names := map[string]bool{}
	for _, p := range f.Processes {
		names[p.Name] = names[p.Name] || closers[p.PID]
	}
	instances := filter(f.Processes, func(p *load.Process) bool { return names[p.Name] && p != it.process.Process })
	if err != nil || instances == nil {
		it.Evidence += "; another process closes the others"
		return err
	}
	var died []*load.Process
	statuses := map[string]bool{}
	for _, g := range it.cluster.Groups {
		for _, born := range g.Born {
			distance := func(p *load.Process) int64 { return max(p.Start-born, born-p.Start) }
			if p := slices.MinFunc(instances, func(a, b *load.Process) int { return cmp.Compare(distance(a), distance(b)) }); p.Exited && p.End > born {
				died, statuses[exitStatus(p.ExitStatus)] = append(died, p), true
			}
		}
	}
	it.OtherProcess = nameAll(instances)
	it.Evidence += "; the others are closed by " + it.OtherProcess
	if int64(len(died))*2 >= it.Outstanding && died != nil {
		const shown = 3
		listed := slices.Sorted(maps.Keys(statuses))
		it.Evidence += fmt.Sprintf(", and %s of these match one that exited first, with status %s", count(int64(len(died))), strings.Join(listed[:min(shown, len(listed))], " or "))
		it.Advice = fmt.Sprintf("Close the handle here if %s exits without having taken it.", died[0].Name)
	}
	return nil
}

// exitStatus writes an NTSTATUS, such as a crash's, in hexadecimal.
func exitStatus(status int32) string {
	if status < 0 {
		return fmt.Sprintf("%#x", uint32(status))
	}
	return fmt.Sprint(status)
}
