package describe

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/table"
)

// Trace words what holds for a whole trace.
type Trace struct {
	*load.Trace
	// Path is the trace as the user named it, if that is not its folder.
	Path string
}

// Coverage says what was looked at in a target, and how to look at the rest.
func (t Trace) Coverage(p *load.Process) finding.Coverage {
	handles := p.Capabilities[resource.Handle.Name]
	c := finding.Coverage{
		PID: p.PID, Process: p.Name, ProcessKey: p.Process, FromNanos: handles.Nanos, ToNanos: p.End,
		Checked: []finding.Check{}, NotChecked: []finding.Check{},
	}
	c.SeesOpens = p.Sees(resource.Handle) && handles.Stacks == table.WholeStacks && p.Interpreter == nil
	check := func(kind *resource.Kind, what string, done bool, reason, flags string) {
		if done {
			c.Checked = append(c.Checked, finding.Check{Resource: kind.Name, What: what})
		} else {
			c.NotChecked = append(c.NotChecked, finding.Check{Resource: kind.Name, What: what, Reason: reason, Command: t.command(p, flags)})
		}
	}
	unrecorded := "the trace lacks the data"
	if p.Dumped() {
		unrecorded = "a heap dump lacks the data"
	}
	switch {
	case handles.Types != "":
		check(resource.Handle, strings.ReplaceAll(handles.Types, ",", ", ")+" handles", true, "", "")
		check(resource.Handle, "other handles", false, "--types left them out", "")
	case handles.Method == table.SeenByListing:
		check(resource.Handle, "the descriptors that /proc lists", !listedBriefly(p), "the process ended too soon", "")
		check(resource.Handle, "the call sites of descriptors", false, "system calls were not recorded", "")
		check(resource.Handle, "short-lived children", false, "system calls were not recorded", "")
	case handles.Method != table.SeenByFinalizers:
		check(resource.Handle, resource.Handle.Plural, p.Sees(resource.Handle), unrecorded, "")
	default:
		collected := slices.ContainsFunc(p.GCs, func(gc table.GC) bool { return p.Window.Holds(gc.Nanos) })
		check(resource.Handle, "undisposed handles", collected, "no garbage collection ran", snapshotFlag(p))
		check(resource.Handle, "handles that stay open", p.Sampled(), unrecorded, "")
	}
	for _, kind := range resource.All {
		switch {
		case kind == resource.Handle || kind.Managed && !p.Managed:
		case kind.OneSystem && p.Capabilities[kind.Name].Method == "":
		case kind == resource.Object && p.Capabilities[kind.Name].Reason != "" && p.Sees(resource.GCHandle):
			check(kind, kind.Plural, false, p.Capabilities[kind.Name].Reason, snapshotFlag(p))
		case p.Capabilities[kind.Name].Reason != "":
			check(kind, kind.Plural, false, p.Capabilities[kind.Name].Reason, "")
		case kind == resource.Object:
			check(kind, kind.Plural, p.ComparedHeap(), "that takes two complete heap snapshots", snapshotFlag(p))
		case kind == resource.Memory:
			check(kind, "native memory", p.SampledMemory(), unrecorded, "")
		case kind == resource.Assembly:
			check(kind, kind.Plural, p.SawAssemblies && !p.Dumped(), unrecorded, "")
		default:
			check(kind, kind.Plural, p.Sees(kind), unrecorded, "")
		}
	}
	for i := range c.NotChecked {
		if handles.Method == table.SeenByListing {
			c.NotChecked[i].Command = "sudo " + c.NotChecked[i].Command
		}
	}
	if r := p.Interpreter; r != nil && p.Sees(resource.Handle) {
		c.NotChecked = append(c.NotChecked, finding.Check{
			Resource: resource.Handle.Name, What: "handles that are left to " + r.Name + "'s garbage collector",
			Reason: "its closes look like the program's own", Command: r.WarnsOfUnclosed,
		})
	}
	if p.Lost*tolerableLoss > p.Events {
		c.NotChecked = append(c.NotChecked, finding.Check{What: "the lost events", Reason: "there are enough of them to hide a leak", Command: t.command(p, t.flagsAgainstLoss(p))})
	}
	if w := t.Window; w != nil {
		c.FromNanos, c.ToNanos = max(c.FromNanos, w.From), min(c.ToNanos, w.To)
		again := "leaktrace report " + plain.Quote(cmp.Or(t.Path, t.Dir()))
		c.NotChecked = append(c.NotChecked, finding.Check{What: "the rest of the trace", Reason: "the report covers only the time " + w.Label, Command: again})
	}
	if t.interrupted() {
		c.NotChecked = append(c.NotChecked, finding.Check{What: "the rest of the input", Reason: "the import did not finish", Command: t.importCommand()})
	}
	return c
}

// flagsAgainstLoss are those that would help this kind of program to lose fewer events.
func (t Trace) flagsAgainstLoss(p *load.Process) (flags string) {
	if m := t.Manifest(); m.Source == "perf" {
		const largestDefault, most = 64 << 20, 1 << 30
		size, _ := strconv.ParseInt(m.Settings["buffer-size"], 10, 64)
		flags = fmt.Sprintf("--buffer-size %dMiB ", min(most, 4*cmp.Or(size, largestDefault))>>20)
	}
	if p.Managed {
		return flags + "--allocations off "
	}
	return cmp.Or(flags, "--types TYPE ")
}

// snapshotFlag asks for about five snapshots in a run as long as this one.
func snapshotFlag(p *load.Process) string {
	if p.Dumped() {
		return "--snapshot-every 1m "
	}
	lasted := time.Duration(p.End - p.Began())
	return fmt.Sprint("--snapshot-every ", max(time.Second, (lasted/5).Truncate(time.Second)), " ")
}

var (
	argument  = regexp.MustCompile(`(?:"[^"]*"|\S)+`)
	inertText = regexp.MustCompile(`^[\pL\pN _./\\:+=,@"-]+$`)
)

// inert is true of a short text that means nothing to any shell once it is quoted.
// With the length in it, the pattern would take 11 MiB.
func inert(text string) bool { return len(text) <= 300 && inertText.MatchString(text) }

// command records a process again: launched if it ran within the recording, and otherwise found by its pid or name.
func (t Trace) command(p *load.Process, flags string) string {
	m, target := t.Manifest(), fmt.Sprint("--pid ", p.PID)
	relaunch := !p.Attached && (p.Exited || len(m.Inputs) == 0) && m.Settings["pid"]+m.Settings["name"] == ""
	switch {
	case p.PID < 0:
		target = "--pid PID"
	case relaunch && !m.Redacted && inert(p.CommandLine):
		target = "--"
		for _, word := range argument.FindAllString(p.CommandLine, -1) {
			target += " " + plain.Quote(strings.ReplaceAll(word, `"`, ""))
		}
	case m.Settings["pid"] != "" && !p.Exited:
	case inert(p.Name):
		target = "--name " + plain.Quote(strings.ReplaceAll(p.Name, `"`, ""))
	}
	return "leaktrace record " + flags + target
}

// interrupted is true of an import that ended early through no fault of its input.
func (t Trace) interrupted() bool {
	m := t.Manifest()
	damaged := len(m.Warnings) > 0 || slices.ContainsFunc(t.Losses, func(l table.Loss) bool { return l.Cause == "damaged" || l.Cause == "truncated" })
	running := m.Complete || t.Recording()
	return len(m.Inputs) > 0 && !running && !damaged
}

func (t Trace) importCommand() string {
	command := "leaktrace import"
	for _, input := range t.Manifest().Inputs {
		command += " " + plain.Quote(input)
	}
	return command
}

// SuspectsFirst moves up the processes with a finding, the worst first, since a summary gives the command for the first that lacks a check.
func SuspectsFirst(coverage []finding.Coverage, findings []finding.Finding) {
	rank := map[table.ProcessKey]int{}
	for i, f := range slices.Backward(findings) {
		if f.Verdict.NeedsAttention() {
			rank[f.ProcessKey] = i - len(findings)
		}
	}
	slices.SortStableFunc(coverage, func(a, b finding.Coverage) int { return rank[a.ProcessKey] - rank[b.ProcessKey] })
}
