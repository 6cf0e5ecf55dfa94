package load_test

import (
	"testing"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/heaptest"
	"leaktrace/trace"
)

func TestTheRuntimeIsWatchedFromItsFirstEventOfAnyKind(t *testing.T) {
	owner, early := heaptest.Owner, table.At{Nanos: 300}
	closingRundown := &table.Module{At: table.At{Nanos: 9000}, Owner: owner, Op: table.OpEnd, ManagedID: 1, Name: "app.dll"}
	for _, first := range []trace.Row{&table.GC{At: early, Owner: owner}, &table.Allocation{At: early, Owner: owner}, &table.Timer{At: early, Owner: owner}} {
		loaded, err := load.Read(heaptest.New().Store(t, first, closingRundown), stacks.Ownership{}, "", "", nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := loaded.Process(owner).RuntimeSince; got != early.Nanos {
			t.Errorf("with %T first: watched from %d, want %d", first, got, early.Nanos)
		}
	}
}
