package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"leaktrace/internal/source/linux/perf"
)

// subscription is two ways to ask for the same records. One tracepoint for each call slows the
// target's other calls least. The two that see every call take far fewer descriptors for each thread.
type subscription struct {
	byCall, raw []perf.Tracepoint
	// formats says how to read a sample, by its tracepoint's id.
	formats map[uint16]format
}

func subscribe() (*subscription, error) {
	tracefs, err := perf.OpenTracefs()
	if err != nil {
		return nil, err
	}
	defer tracefs.Close()
	s := &subscription{formats: map[uint16]format{}}
	var entries, stackEntries, exits []string
	for i := range calls {
		c := &calls[i]
		id := fmt.Sprint("id == ", native.number(c))
		if native.number(c) == none {
			continue
		}
		if err := s.addCall(tracefs, c); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if c.effect == starts {
			stackEntries = append(stackEntries, id)
		} else if c.atEntry(native) {
			entries = append(entries, id)
		}
		if c.atExit() {
			exits = append(exits, "("+id+" && "+c.succeeded()+")")
		}
	}
	for _, raw := range []struct {
		name  string
		terms []string
		stack bool
	}{{"sys_enter", entries, false}, {"sys_enter", stackEntries, true}, {"sys_exit", exits, true}} {
		f, err := tracefs.Format("raw_syscalls/" + raw.name)
		if err != nil {
			return nil, fmt.Errorf("this kernel has no system-call tracepoints: %w", err)
		}
		s.formats[f.ID] = format{entry: raw.name == "sys_enter"}
		s.raw = append(s.raw, perf.Tracepoint{ID: f.ID, Filter: strings.Join(raw.terms, " || "), Stack: raw.stack})
	}
	if s.byCall == nil {
		s.byCall = s.raw
	}
	return s, nil
}

// succeeded spares the copying of a stack where no descriptor was made. Most results of fcntl are small flags.
func (c *call) succeeded() string {
	if c.effect == controls {
		return "ret > 2"
	}
	return "ret >= 0"
}

func (s *subscription) addCall(tracefs *perf.Tracefs, c *call) error {
	entry, err := tracefs.Format("syscalls/sys_enter_" + c.name)
	if err != nil {
		return err
	}
	if named := entry.Text != 0 && c.typeName == "File"; c.atEntry(native) || named {
		s.formats[entry.ID] = format{entry: true, text: entry.Text}
		t := perf.Tracepoint{ID: entry.ID, Stack: c.effect == starts}
		if c.effect == controls && len(entry.Arguments) > 1 {
			t.Filter = strings.ReplaceAll(fmt.Sprintf("C == %d || C == %d || C == %d || C == %d || C == %d", dupFD, setFD, dupFDCloExec, clearCloExec, setCloExec), "C", entry.Arguments[1])
		}
		s.byCall = append(s.byCall, t)
	}
	if !c.atExit() {
		return nil
	}
	exit, err := tracefs.Format("syscalls/sys_exit_" + c.name)
	if err == nil {
		s.formats[exit.ID], s.byCall = format{}, append(s.byCall, perf.Tracepoint{ID: exit.ID, Filter: c.succeeded(), Stack: true})
	}
	return err
}
