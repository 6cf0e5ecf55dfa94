package linux

import (
	"fmt"
	"maps"
	"slices"

	"leaktrace/internal/source/linux/perf"
)

// subscription is the few tracepoints that see every call. Each costs the target at every context switch,
// and is copied to every new thread once for each processor, so there is no tracepoint for each call.
type subscription struct {
	tracepoints []perf.Tracepoint
	// formats says how to read a sample, by its tracepoint's id.
	formats map[uint16]format
}

func subscribe() (*subscription, error) {
	tracefs, err := perf.OpenTracefs()
	if err != nil {
		return nil, err
	}
	defer tracefs.Close()
	entry, err := tracefs.Format("raw_syscalls/sys_enter")
	if err != nil {
		return nil, fmt.Errorf("this kernel has no system-call tracepoints: %w", err)
	}
	exit, err := tracefs.Format("raw_syscalls/sys_exit")
	if err != nil {
		return nil, err
	}
	entries, starters, exits := conditions(native)
	s := &subscription{
		formats: map[uint16]format{entry.ID: {entry: true}, exit.ID: {}},
		tracepoints: []perf.Tracepoint{
			{ID: entry.ID, Filter: filterOf(entries)},
			{ID: entry.ID, Filter: filterOf(starters), Stack: true},
			{ID: exit.ID, Filter: "ret >= 0 && " + filterOf(exits), Stack: true},
		},
	}
	// A recent kernel copies the path here, which names a file that is gone before /proc can be asked.
	if named, err := tracefs.Format("syscalls/sys_enter_openat"); err == nil && named.Text != 0 {
		s.formats[named.ID] = format{entry: true, text: named.Text}
		s.tracepoints = append(s.tracepoints, perf.Tracepoint{ID: named.ID})
	}
	return s, nil
}

// conditions says, by the calls' numbers, when each tracepoint is to fire.
func conditions(m *machine) (entries, starters, exits map[int32]string) {
	entries, starters, exits = map[int32]string{}, map[int32]string{}, map[int32]string{}
	for i := range calls {
		c := &calls[i]
		number := m.number(c)
		if number == none {
			continue
		}
		isCall := fmt.Sprint("id == ", number)
		if c.effect == starts {
			starters[number] = isCall
		} else if c.atEntry(m) {
			entries[number] = isCall
		}
		if c.atExit() && c.leastResult() > 0 {
			exits[number] = fmt.Sprintf("(%s && ret >= %d)", isCall, c.leastResult())
		} else if c.atExit() {
			exits[number] = isCall
		}
	}
	return entries, starters, exits
}

// filterOf joins the conditions as a binary search, since the kernel runs the filter on every system call of the target's.
func filterOf(conditions map[int32]string) string {
	var search func(numbers []int32) string
	search = func(numbers []int32) string {
		switch half := len(numbers) / 2; len(numbers) {
		case 1:
			return conditions[numbers[0]]
		case 2:
			return fmt.Sprintf("(%s || %s)", conditions[numbers[0]], conditions[numbers[1]])
		default:
			return fmt.Sprintf("((id <= %d && %s) || (id >= %d && %s))", numbers[half-1], search(numbers[:half]), numbers[half], search(numbers[half:]))
		}
	}
	return search(slices.Sorted(maps.Keys(conditions)))
}
