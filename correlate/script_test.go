package correlate

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"leaktrace/event"
	"leaktrace/internal/table"
)

// script feeds a Correlator, a millisecond an event, and keeps its rows.
type script struct {
	*Correlator
	t     *testing.T
	clock event.Time
	rows  []Row
}

func newScript(t *testing.T, options Options) *script {
	s := &script{t: t}
	s.Correlator = New(func(row Row) { s.rows = append(s.rows, cloneRow(row)) }, options)
	return s
}

func kernelScript(t *testing.T) *script { return newScript(t, Options{Kernel: true}) }

func cloneRow(row Row) Row {
	clone := reflect.New(reflect.TypeOf(row).Elem())
	clone.Elem().Set(reflect.ValueOf(row).Elem())
	return clone.Interface().(Row)
}

func (s *script) sleep(d time.Duration) { s.clock += event.Time(d) }

// send runs an event on a process's main thread, whose id is the pid plus one, unless it names another.
func (s *script) send(pid event.PID, e event.Event, stack ...event.Address) {
	s.sleep(time.Millisecond)
	h := e.Head()
	h.Time, h.PID, h.Stack = s.clock, pid, stack
	if h.TID == 0 && pid != 0 {
		h.TID = event.TID(pid + 1)
	}
	s.Consume(e)
}

func (s *script) running(pid event.PID, name string) {
	s.send(0, &event.Process{Phase: event.Seen, ID: pid, Name: name})
	s.send(0, &event.Thread{Phase: event.Seen, Owner: pid, ID: event.TID(pid + 1)})
}

func (s *script) spawn(parent, pid event.PID, name string) {
	s.send(parent, &event.Process{Phase: event.Start, ID: pid, Parent: parent, Name: name})
	s.send(parent, &event.Thread{Phase: event.Start, Owner: pid, ID: event.TID(pid + 1)})
}

func (s *script) exit(pid event.PID) {
	s.send(pid, &event.Thread{Phase: event.End, Owner: pid, ID: event.TID(pid + 1)})
	s.send(pid, &event.Process{Phase: event.End, ID: pid})
}

func handleEvent(phase event.Phase, owner event.PID, value uint32, object event.Address) *event.Handle {
	return &event.Handle{Phase: phase, Owner: owner, Value: value, Object: object, Type: "Event"}
}

func (s *script) opens(pid event.PID, value uint32, object event.Address, stack ...event.Address) {
	s.send(pid, handleEvent(event.Start, pid, value, object), stack...)
}

func (s *script) closes(pid event.PID, value uint32, object event.Address) {
	s.send(pid, handleEvent(event.End, pid, value, object))
}

func (s *script) lists(pid event.PID, value uint32, object event.Address) {
	s.send(0, handleEvent(event.Seen, pid, value, object))
}

func (s *script) duplicates(from event.PID, source uint32, to event.PID, value uint32, object event.Address, stack ...event.Address) {
	e := handleEvent(event.Start, to, value, object)
	e.Duplicate, e.Source, e.SourceValue = true, from, source
	s.send(from, e, stack...)
}

func named(e *event.Handle, name string) *event.Handle {
	for _, unit := range utf16.Encode([]rune(name)) {
		e.Name = append(e.Name, byte(unit), byte(unit>>8))
	}
	return e
}

func rowsOf[T any](s *script) []*T {
	var rows []*T
	for _, row := range s.rows {
		if r, ok := any(row).(*T); ok {
			rows = append(rows, r)
		}
	}
	return rows
}

// lifetimes describes each handle as "pid op closer", with "-" for an end that the trace lacks.
func (s *script) lifetimes() []string {
	type lifetime struct{ pid, op, closer string }
	byID := map[table.HandleID]*lifetime{}
	var order []*lifetime
	for _, e := range rowsOf[table.HandleEvent](s) {
		if byID[e.HandleID] == nil {
			byID[e.HandleID] = &lifetime{fmt.Sprint(e.PID), "-", "-"}
			order = append(order, byID[e.HandleID])
		}
		if e.Op == table.OpClose {
			byID[e.HandleID].closer = e.ClosedBy
		} else {
			byID[e.HandleID].op = e.Op
		}
	}
	var texts []string
	for _, l := range order {
		texts = append(texts, l.pid+" "+l.op+" "+l.closer)
	}
	return texts
}

// ends finishes the stream and checks every lifetime.
func (s *script) ends(want ...string) {
	s.t.Helper()
	s.Finish()
	if got, want := strings.Join(s.lifetimes(), ", "), strings.Join(want, ", "); got != want {
		s.t.Errorf("lifetimes:\n got %s\nwant %s", got, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}
