// Package heaptest scripts a program's heap, and stores its snapshots as a trace.
package heaptest

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Owner is the scripted process.
var Owner = table.Owner{Process: 1, PID: 100}

// Object is a scripted object. It is in a snapshot if a root then reaches it.
type Object struct {
	Type    string
	Size    int64
	Refs    []*Object
	Stack   table.StackID
	Address int64
	// Generation is 2 unless changed.
	Generation int32

	first int32
}

// Add makes the object refer to others, and returns it.
func (o *Object) Add(refs ...*Object) *Object {
	o.Refs = append(o.Refs, refs...)
	return o
}

// Renew makes the object a new one in its old place, as when an immutable object is replaced by a changed copy.
func (o *Object) Renew() { o.first = 0 }

// Program is a heap that a test changes between snapshots.
type Program struct {
	// Unfollowed leaves out which objects an earlier snapshot had.
	Unfollowed bool

	rows      []trace.Row
	roots     []root
	types     map[string]int64
	next      int64
	snapshots int32
}

type root struct {
	row    table.HeapRoot
	object *Object
}

// New returns a program with the one object that stands for the runtime's own.
func New() *Program {
	p := &Program{types: map[string]int64{}, next: 0x10000}
	p.rows = append(p.rows, &table.Process{Owner: Owner, Op: table.OpSeen, Name: "app", Target: true})
	p.Root(table.RootStrong, p.New("System.OutOfMemoryException", 128))
	return p
}

var delegateName = regexp.MustCompile(`(Handler|Action|Callback)$`)

// New makes an object. A type whose name ends in Handler, Action or Callback is a delegate.
func (p *Program) New(typ string, size int64, refs ...*Object) *Object {
	if p.types[typ] == 0 {
		p.types[typ] = int64(len(p.types) + 1)
		p.rows = append(p.rows, &table.ManagedType{
			Owner: Owner, TypeID: p.types[typ], Name: typ, Array: strings.HasSuffix(typ, "[]"), Delegate: delegateName.MatchString(typ),
			Finalizable: strings.HasSuffix(typ, "Handle"),
		})
	}
	p.next += size
	return &Object{Type: typ, Size: size, Refs: refs, Address: p.next - size, Generation: 2}
}

// List makes a List<item>, and returns it and the array that holds its items.
func (p *Program) List(item string) (list, items *Object) {
	items = p.New(item+"[]", 64)
	return p.New("System.Collections.Generic.List`1["+item+"]", 32, items), items
}

// Event makes a delegate with many subscribers, and returns it and the function that adds one.
func (p *Program) Event(delegate string) (event *Object, subscribe func(target *Object)) {
	list := p.New("System.Object[]", 64)
	event = p.New(delegate, 64, list)
	return event, func(target *Object) {
		list.Add(p.New(delegate, 64, target))
		event.Renew()
	}
}

// TimerQueue makes the runtime's queue, and returns the function that arms a timer, which returns that timer.
func (p *Program) TimerQueue() (arm func(target *Object) *Object) {
	queue := p.New("System.Threading.TimerQueue", 64)
	p.Static("<Instances>k__BackingField", p.New("System.Threading.TimerQueue[]", 32, queue))
	return func(target *Object) *Object {
		timer := p.New("System.Threading.TimerQueueTimer", 96, queue, p.New("System.Threading.TimerCallback", 64, target))
		for _, head := range queue.Refs {
			head.Add(timer)
			timer.Add(head)
		}
		queue.Refs = []*Object{timer}
		return timer
	}
}

// Static makes a named static field hold an object.
func (p *Program) Static(name string, o *Object) {
	p.roots = append(p.roots, root{table.HeapRoot{Kind: table.RootStatic, Name: name}, o})
}

// Root adds a root of a kind.
func (p *Program) Root(kind string, o *Object) {
	p.roots = append(p.roots, root{table.HeapRoot{Kind: kind}, o})
}

// Handle adds a GC handle. Its id is 0 if it is older than the trace.
func (p *Program) Handle(kind string, id table.HandleID, o *Object) {
	p.roots = append(p.roots, root{table.HeapRoot{Kind: kind, Handle: int64(8 * (len(p.roots) + 1)), HandleID: id}, o})
}

// Dependent adds an entry of a conditional weak table.
func (p *Program) Dependent(key, value *Object) {
	key.Add(value)
	p.roots = append(p.roots, root{table.HeapRoot{Kind: table.RootDependent, Handle: int64(8 * (len(p.roots) + 1)), Key: key.Address}, value})
}

// Snapshot records the heap, a second after the last time and with as much work done. The test may change the row.
func (p *Program) Snapshot() *table.Snapshot {
	p.snapshots++
	in := table.InSnapshot{Process: Owner.Process, Snapshot: p.snapshots}
	row := &table.Snapshot{
		At: table.At{Nanos: int64(p.snapshots) * int64(time.Second)}, Owner: Owner, Snapshot: p.snapshots,
		GC: p.snapshots, PauseNanos: int64(2 * time.Millisecond), Allocated: 1 << 20, Complete: true,
	}
	var live []*Object
	seen := map[*Object]bool{}
	reach := func(o *Object) {
		if !seen[o] {
			live, seen[o] = append(live, o), true
		}
	}
	for _, r := range p.roots {
		r.row.InSnapshot, r.row.Address = in, r.object.Address
		if p.rows = append(p.rows, &r.row); r.row.Kind != table.RootWeak && r.row.Kind != table.RootDependent {
			reach(r.object)
		}
	}
	for i := 0; i < len(live); i++ {
		o := live[i]
		if o.first == 0 && !p.Unfollowed {
			o.first = p.snapshots
		}
		p.rows = append(p.rows, &table.HeapObject{
			InSnapshot: in, Address: o.Address, TypeID: p.types[o.Type], Size: o.Size, Generation: o.Generation, Stack: o.Stack, FirstSnapshot: o.first,
		})
		for _, ref := range o.Refs {
			reach(ref)
			p.rows = append(p.rows, &table.HeapReference{InSnapshot: in, From: o.Address, To: ref.Address})
		}
		row.Objects, row.Bytes, row.References = row.Objects+1, row.Bytes+o.Size, row.References+int64(len(o.Refs))
	}
	p.rows = append(p.rows, row)
	return row
}

// Now is just after the last snapshot.
func (p *Program) Now() table.At {
	return table.At{Nanos: int64(p.snapshots)*int64(time.Second) + int64(time.Second)/2}
}

// Store writes the trace, with any other rows, and opens it.
func (p *Program) Store(t testing.TB, more ...trace.Row) *trace.Reader {
	t.Helper()
	dir := t.TempDir()
	m := trace.Manifest{Source: "eventpipe", Start: time.Unix(1e9, 0), DurationNanos: int64(p.snapshots+1) * int64(time.Second), Complete: true}
	w, err := trace.Create(dir, m)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range append(p.rows, more...) {
		w.Append(row)
	}
	if err := w.Close(m); err != nil {
		t.Fatal(err)
	}
	r, err := trace.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return r
}
