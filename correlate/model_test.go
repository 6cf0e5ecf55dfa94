package correlate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// world is a small model of the kernel. It knows the truth, and tells the script only what ETW would.
type world struct {
	*script
	random *rand.Rand
	tables map[event.PID]map[uint32]*truth
	all    []*truth
}

type truth struct {
	pid        event.PID
	object     event.Address
	op, closer string
}

var worldPIDs = []event.PID{100, 200, 300, 400}

// insert takes the lowest free value, so values are reused at once.
func (w *world) insert(pid event.PID, op string, object event.Address) uint32 {
	value := uint32(4)
	for w.tables[pid][value] != nil {
		value += 4
	}
	w.tables[pid][value] = &truth{pid, object, op, "-"}
	w.all = append(w.all, w.tables[pid][value])
	return value
}

func (w *world) remove(owner, by event.PID, value uint32, closer string) {
	h := w.tables[owner][value]
	e := handleEvent(event.End, owner, value|w.random.Uint32N(4), h.object)
	if owner == systemPID {
		e.Owner, e.Value = by, e.Value|kernelBit
	}
	e.TID = event.TID(by + 1)
	w.send(e.Owner, e)
	h.closer = closer
	delete(w.tables[owner], value)
}

func (w *world) values(pid event.PID) []uint32 {
	var values []uint32
	for value := range w.tables[pid] {
		values = append(values, value)
	}
	slices.Sort(values)
	return values
}

func (w *world) step() {
	pid, other := worldPIDs[w.random.IntN(4)], worldPIDs[w.random.IntN(4)]
	object, stack := event.Address(1+w.random.IntN(8)), event.Address(0x1000+w.random.IntN(5))
	values, kernel := w.values(pid), w.values(systemPID)
	w.sleep(time.Duration(w.random.IntN(3)) * 20 * time.Second)
	switch n := w.random.IntN(20); {
	case n < 7:
		w.opens(pid, w.insert(pid, table.OpCreate, object), object, stack)
	case n < 9:
		w.opens(pid, w.insert(systemPID, table.OpCreate, object)|kernelBit, object, stack)
	case n < 11 && len(kernel) > 0:
		w.remove(systemPID, pid, kernel[w.random.IntN(len(kernel))], table.ByCode)
	case len(values) == 0:
	case n < 15:
		w.remove(pid, pid, values[w.random.IntN(len(values))], table.ByCode)
	case n < 17:
		object = w.tables[pid][values[0]].object
		w.duplicates(pid, values[0], other, w.insert(other, table.OpDuplicate, object), object, stack)
	case pid == other:
	case n < 19:
		w.remove(pid, other, values[0], table.ByOtherProcess)
	default:
		w.restart(other, pid, values[0])
	}
}

// restart ends a process, and gives its pid to a child of parent that inherits one handle.
func (w *world) restart(pid, parent event.PID, inherited uint32) {
	w.exit(pid)
	for _, value := range w.values(pid) {
		w.remove(pid, pid, value, table.ByExit)
	}
	h := &truth{pid, w.tables[parent][inherited].object, table.OpInherit, "-"}
	w.tables[pid][inherited], w.all = h, append(w.all, h)
	w.duplicates(parent, inherited, pid, inherited, h.object)
	w.spawn(parent, pid, "child.exe")
}

func runWorld(t *testing.T, seed uint64, options Options, between func(*script)) *world {
	w := &world{script: newScript(t, options), random: rand.New(rand.NewPCG(seed, 0)), tables: map[event.PID]map[uint32]*truth{systemPID: {}}}
	for _, pid := range worldPIDs {
		w.tables[pid] = map[uint32]*truth{}
		w.running(pid, "app.exe")
	}
	for range 400 {
		w.step()
		between(w.script)
	}
	return w
}

func TestCorrelatorAgreesWithTheModel(t *testing.T) {
	for seed := range uint64(60) {
		w := runWorld(t, seed, Options{Kernel: true}, func(*script) {})
		var want []string
		var unclosed, counted, listed int64
		for _, h := range w.all {
			want = append(want, fmt.Sprint(h.pid, " ", h.op, " ", h.closer))
			if h.closer == "-" || h.closer == table.ByExit {
				unclosed++
			}
		}
		w.ends(want...)
		for _, row := range rowsOf[table.StackCount](w.script) {
			if row.Resource == resource.Handle.Name && row.Attribution != table.LeftInChild {
				counted += row.Opened - row.ClosedCode - row.ClosedOther
			}
			if row.Floor < 0 || row.Floor > row.Open || row.Open > row.Peak {
				t.Errorf("seed %d: counts out of order: %+v", seed, row)
			}
		}
		for _, row := range rowsOf[table.Unclosed](w.script) {
			if row.Resource == resource.Handle.Name && row.Attribution != table.LeftInChild {
				listed++
			}
		}
		equal(t, fmt.Sprint("unclosed by counts and by rows, seed ", seed), [2]int64{counted, listed}, [2]int64{unclosed, unclosed})
	}
}

func TestKeepSurvivorsKeepsWhatFindingsRestOn(t *testing.T) {
	for seed := range uint64(20) {
		all := runWorld(t, seed, Options{Kernel: true}, func(*script) {})
		few := runWorld(t, seed, Options{Kernel: true, KeepSurvivors: true}, func(*script) {})
		all.Finish()
		few.Finish()
		diff := cmp.Diff(rowsOf[table.StackCount](all.script), rowsOf[table.StackCount](few.script)) +
			cmp.Diff(rowsOf[table.Unclosed](all.script), rowsOf[table.Unclosed](few.script))
		if diff != "" {
			t.Fatalf("seed %d: %s", seed, diff)
		}
	}
}

func TestProvisionalRowsChangeNothingAndAreWhatFinishAdds(t *testing.T) {
	for seed := range uint64(10) {
		plain := runWorld(t, seed, Options{Kernel: true}, func(*script) {})
		asked := runWorld(t, seed, Options{Kernel: true}, func(s *script) { s.Provisional(func(Row) {}) })
		asked.Provisional(func(row Row) { asked.rows = append(asked.rows, cloneRow(row)) })
		plain.Finish()
		if diff := cmp.Diff(plain.rows, asked.rows); diff != "" {
			t.Fatalf("seed %d: %s", seed, diff)
		}
	}
}
