package describe

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/finding"
)

// otherProcess reads "worker.exe (pid 80)" or "worker.exe (12 processes)", for the commonest name.
func otherProcess(n *detect.Neighbour) string {
	switch {
	case n == nil || n.Opener == nil && n.Children == nil && n.Closers == nil:
		return ""
	case n.Opener != nil:
		return n.Opener.String()
	}
	byName := map[string]map[int32]bool{}
	for _, p := range slices.Concat(n.Children, n.Closers) {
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

func (w *writer) neighbourText() string {
	const shown = 3
	switch n := w.Neighbour; {
	case n == nil || n.Opener != nil:
		return ""
	case n.Children != nil:
		return ": " + w.f.OtherProcess
	case n.Closers == nil:
		return "; another process closes the others"
	case !w.closersDied():
		return "; the others are closed by " + w.f.OtherProcess
	}
	statuses := map[string]bool{}
	for _, p := range w.Neighbour.Died {
		statuses[exitStatus(p.ExitStatus)] = true
	}
	listed := slices.Sorted(maps.Keys(statuses))
	return fmt.Sprintf("; the others are closed by %s, and %s of these match one that exited first, with status %s",
		w.f.OtherProcess, count(int64(len(w.Neighbour.Died))), strings.Join(listed[:min(shown, len(listed))], " or "))
}

func (w *writer) closersDied() bool {
	return w.Neighbour != nil && w.Neighbour.Died != nil && int64(len(w.Neighbour.Died))*2 >= w.Outstanding
}

// exitStatus writes an NTSTATUS, such as a crash's, in hexadecimal.
func exitStatus(status int32) string {
	if status < 0 {
		return fmt.Sprintf("%#x", uint32(status))
	}
	return fmt.Sprint(status)
}
