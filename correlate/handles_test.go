package correlate

import (
	"testing"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source"
	"leaktrace/internal/table"
)

func TestValuesAreReusedAndTagBitsIgnored(t *testing.T) {
	s := kernelScript(t)
	s.opens(100, 0x10, 0xA)
	s.closes(100, 0x13, 0xA)
	s.opens(100, 0x10, 0xA)
	s.opens(200, 0x10, 0xB)
	s.closes(200, 0x10, 0xB)
	s.ends("100 create code", "100 create -", "200 create code")
}

func TestMissedCloseIsNotALeak(t *testing.T) {
	s := kernelScript(t)
	s.opens(100, 4, 0xA)
	s.opens(100, 4, 0xB)
	s.closes(100, 4, 0xC) // B's close and C's open are both missing
	s.ends("100 create lost", "100 create lost", "100 - code")
	equal(t, "unclosed", len(rowsOf[table.Unclosed](s)), 0)
}

func TestKernelHandlesBelongToSystem(t *testing.T) {
	s := kernelScript(t)
	s.running(100, "app.exe")
	s.opens(100, 0x80000010, 0xA)
	s.opens(100, 0x10, 0xB)
	s.closes(200, 0x80000010, 0xA)
	s.opens(4, 0x20, 0xC)
	s.closes(4, 0x80000020, 0xC)
	s.ends("4 create code", "100 create -", "4 create code")
}

func TestExitDoesNotCountAsClosing(t *testing.T) {
	s := kernelScript(t)
	s.running(100, "app.exe")
	s.opens(100, 4, 0xA)
	s.exit(100)
	s.send(100, named(handleEvent(event.End, 100, 4, 0xA), "left open"))
	s.closes(100, 8, 0xB)
	s.ends("100 create exit", "100 - exit")
	unclosed := rowsOf[table.Unclosed](s)
	equal(t, "name", unclosed[0].Name, "left open")
	equal(t, "confirmed", unclosed[0].Confirmed, true)
	equal(t, "older", unclosed[1].Attribution, table.FromBefore)
	equal(t, "open at the end", rowsOf[table.StackCount](s)[0].Open, 1)
}

func TestInheritanceAndPIDReuse(t *testing.T) {
	s := kernelScript(t)
	s.running(100, "parent.exe")
	for range 2 {
		s.duplicates(100, 4, 700, 4, 0xA)
		s.spawn(100, 700, "worker.exe")
		s.duplicates(100, 8, 700, 8, 0xB) // the same value by chance, but the child now runs
		s.closes(700, 8, 0xB)
		s.exit(700)
		s.closes(700, 4, 0xA)
	}
	s.ends("700 inherit exit", "700 duplicate code", "700 inherit exit", "700 duplicate code")
	events := rowsOf[table.HandleEvent](s)
	equal(t, "the two workers are one process", events[0].Process == events[len(events)-1].Process, false)
}

func TestOwnerCreatorAndCloserAreSeparate(t *testing.T) {
	s := kernelScript(t)
	s.running(100, "giver.exe")
	s.running(200, "holder.exe")
	s.running(300, "taker.exe")
	s.duplicates(100, 4, 200, 8, 0xA, 0x1000)
	// DUPLICATE_CLOSE_SOURCE: the taker's thread is attached to the holder.
	closing := handleEvent(event.End, 200, 8, 0xA)
	closing.TID = 301
	s.send(200, closing, 0x2000)
	s.ends("200 duplicate other_process")
	events, stacks := rowsOf[table.HandleEvent](s), rowsOf[table.RawStack](s)
	equal(t, "actors", [2]int32{events[0].ActorPID, events[1].ActorPID}, [2]int32{100, 300})
	equal(t, "stack owners", [2]int32{stacks[0].PID, stacks[1].PID}, [2]int32{100, 300})
}

func TestReusedThreadIDChangesOwner(t *testing.T) {
	s := kernelScript(t)
	s.running(100, "old.exe")
	s.exit(100)
	s.send(200, &event.Thread{Phase: event.Start, Owner: 200, ID: 101})
	s.opens(200, 4, 0xA)
	closing := handleEvent(event.End, 200, 4, 0xA)
	closing.TID = 101
	s.send(200, closing)
	s.ends("200 create code")
}

func TestRundownConfirmsDisprovesAndAdds(t *testing.T) {
	for name, c := range map[string]struct {
		during func(*script)
		absent string
	}{
		"whole":       {func(s *script) { s.send(0, &event.HandlesListed{}) }, "100 create lost"},
		"cut off":     {func(*script) {}, "100 create -"},
		"with a loss": {func(s *script) { s.send(0, &event.Loss{Events: 1}); s.send(0, &event.HandlesListed{}) }, "100 create -"},
	} {
		t.Run(name, func(t *testing.T) {
			s := kernelScript(t)
			s.opens(100, 4, 0xA)
			s.opens(100, 8, 0xB)
			s.opens(200, 4, 0xC) // the rundown says nothing of this process
			s.lists(100, 4, 0xA)
			s.lists(100, 12, 0xD)
			s.opens(100, 16, 0xE) // after the rundown passed by
			c.during(s)
			s.ends("100 create -", c.absent, "200 create -", "100 rundown -", "100 create -")
			equal(t, "confirmed", rowsOf[table.Unclosed](s)[0].Confirmed, true)
		})
	}
}

func TestNamesLastOnlyWhileTheObjectIsHeld(t *testing.T) {
	s := kernelScript(t)
	s.opens(100, 4, 0xA)
	s.opens(100, 8, 0xA)
	s.send(100, named(handleEvent(event.End, 100, 8, 0xA), "shared"))
	s.opens(100, 12, 0xB)
	s.send(100, named(handleEvent(event.End, 100, 12, 0xB), "gone"))
	s.opens(100, 12, 0xB)
	s.Finish()
	unclosed := rowsOf[table.Unclosed](s)
	equal(t, "names", [2]string{unclosed[0].Name, unclosed[1].Name}, [2]string{"shared", ""})
}

func TestScopeFollowsChildrenAndVictims(t *testing.T) {
	s := newScript(t, Options{Kernel: true, Scope: Scope{ChildrenOf: 50, Tracer: 50}})
	s.running(50, "leaktrace.exe")
	s.running(300, "broker.exe")
	s.opens(50, 4, 0x1)
	s.spawn(50, 100, "app.exe")
	s.duplicates(100, 4, 200, 4, 0xA)
	s.spawn(100, 200, "child.exe")
	s.opens(200, 8, 0xB)
	s.opens(300, 4, 0xC)
	s.duplicates(200, 8, 300, 12, 0xB)
	s.spawn(300, 400, "stranger.exe")
	s.opens(400, 4, 0xD)
	s.ends("200 inherit -", "200 create -", "300 duplicate -")
	counts := rowsOf[table.TypeCount](s)
	equal(t, "counted only", [2]int32{counts[0].PID, counts[1].PID}, [2]int32{300, 400})
}

func TestScopeByNameAndType(t *testing.T) {
	s := newScript(t, Options{Kernel: true, Scope: Scope{Name: "APP", Types: []string{"event"}}})
	s.running(100, "app.exe")
	s.running(200, "other.exe")
	s.spawn(200, 300, "App.EXE")
	for _, pid := range []event.PID{100, 200, 300} {
		s.opens(pid, 4, 0xA)
		s.send(pid, &event.Handle{Phase: event.Start, Owner: pid, Value: 8, Type: "File"})
	}
	s.ends("100 create -", "300 create -")
}

func TestStackGetsANewIDWhenItsCodeIsReplaced(t *testing.T) {
	s := kernelScript(t)
	s.opens(100, 4, 1, 0x1010)
	s.opens(100, 8, 2, 0x5010)
	s.send(100, &event.Module{Phase: event.End, Owner: 100, Base: 0x1000, Size: 0x1000})
	s.opens(100, 12, 3, 0x1010)
	s.opens(100, 16, 4, 0x5010)
	s.opens(200, 4, 5, 0x5010)
	var ids [5]table.StackID
	for i, e := range rowsOf[table.HandleEvent](s) {
		ids[i] = e.Stack
	}
	equal(t, "stack ids", ids, [5]table.StackID{1, 2, 3, 2, 4})
}

func TestThreadsKilledByExitNeverEnded(t *testing.T) {
	s := kernelScript(t)
	s.running(100, "app.exe")
	for _, tid := range []event.TID{7, 8} {
		s.send(100, &event.Thread{Phase: event.Start, Owner: 100, ID: tid}, 0x1000)
	}
	s.send(100, &event.Thread{Phase: event.End, Owner: 100, ID: 7})
	s.sleep(time.Second)
	s.send(100, &event.Thread{Phase: event.End, Owner: 100, ID: 8})
	s.exit(100)
	s.Finish()
	unclosed := rowsOf[table.Unclosed](s)
	equal(t, "unclosed", len(unclosed), 1)
	equal(t, "thread", unclosed[0].Handle, 8)
	started := rowsOf[table.Thread](s)[1]
	equal(t, "creator", [2]int64{started.CreatorTID, int64(started.Stack)}, [2]int64{101, 1})
}

func TestKeepSurvivorsDropsOnlyQuickHandles(t *testing.T) {
	s := newScript(t, Options{Kernel: true, KeepSurvivors: true})
	s.opens(100, 4, 0xA)
	s.opens(100, 8, 0xB)
	s.opens(100, 12, 0xC)
	s.closes(100, 4, 0xA)
	s.sleep(2 * time.Minute)
	s.closes(100, 8, 0xB)
	s.ends("100 create code", "100 create -")
}

func TestKeepSurvivorsKeepsWhoElseClosedAHandle(t *testing.T) {
	s := newScript(t, Options{Kernel: true, KeepSurvivors: true})
	s.running(100, "app.exe")
	s.running(200, "worker.exe")
	s.opens(100, 4, 0xA)
	closing := handleEvent(event.End, 100, 4, 0xA)
	closing.TID = 201
	s.send(100, closing)
	s.ends("100 create other_process")
}

func TestOnlyTheFirstExecsCloseAsAnExitDoes(t *testing.T) {
	s := kernelScript(t)
	s.running(100, "app")
	for range mostExecs + 1 {
		s.send(100, &source.Descriptor{Change: source.Created, Number: 3, Type: "File"}, 0x1000)
		s.send(100, &source.Descriptor{Change: source.ClosedByExec, Number: 3, Type: "File"})
	}
	s.ends("100 create exit", "100 create exit", "100 create exit", "100 create code")
}

func TestNoAllocationPerEvent(t *testing.T) {
	c := New(func(Row) {}, Options{Kernel: true})
	opening, closing := handleEvent(event.Start, 100, 4, 0xA), named(handleEvent(event.End, 100, 4, 0xA), "name")
	opening.Stack, closing.Stack = []event.Address{1, 2, 3}, []event.Address{4, 5}
	equal(t, "allocations", testing.AllocsPerRun(1000, func() { c.Consume(opening); c.Consume(closing) }), 0)
}

func TestLongestLifeIsOfWhatTheProgramClosed(t *testing.T) {
	s := kernelScript(t)
	s.running(100, "app.exe")
	s.opens(100, 4, 0xA)
	s.opens(100, 8, 0xB)
	s.opens(100, 12, 0xC)
	s.sleep(time.Second)
	s.closes(100, 12, 0xC)
	s.sleep(time.Minute)
	s.closes(100, 16, 0xD) // older than the trace
	s.opens(100, 8, 0xE)   // B's close was lost
	s.exit(100)
	s.closes(100, 4, 0xA)
	s.Finish()
	var longest int64
	for _, row := range rowsOf[table.StackCount](s) {
		longest = max(longest, row.LongestMillis)
	}
	equal(t, "longest", longest, 1001)
}
