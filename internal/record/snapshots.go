package record

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"leaktrace/event"
	"leaktrace/internal/proc"
)

// SnapshotAll takes a heap snapshot of each .NET target in turn, whatever it costs.
func SnapshotAll(ctx context.Context, capture Capture) error {
	heaps, err := capture.Heaps()
	if err == nil && len(heaps) == 0 {
		return ErrNoHeap
	}
	for _, pid := range slices.Sorted(maps.Keys(heaps)) {
		_, snapshotErr := capture.Snapshot(ctx, pid)
		err = errors.Join(err, snapshotErr)
	}
	return err
}

// Room is how many more bytes a .NET process can take, within its collector's limit too. heap is what that one holds.
func Room(pid event.PID, heap int64) int64 {
	room := proc.MemoryRoom(pid)
	for _, prefix := range []string{"DOTNET_", "COMPlus_"} {
		text := strings.TrimPrefix(strings.ToLower(proc.Getenv(pid, prefix+"GCHeapHardLimit")), "0x")
		if limit, err := strconv.ParseInt(text, 16, 64); err == nil && limit > 0 {
			room = min(room, max(0, limit-heap))
		}
	}
	return room
}

// Unasked takes the snapshots that a launched command gets by default, as far as each process's budget allows.
type Unasked struct {
	Capture Capture
	Warn    func(message string)
	// Skipped is told why a process's heap is going unexamined, and then "" if it is examined after all.
	Skipped func(pid event.PID, reason string)
	// Memory, if set, takes the place of asking the system.
	Memory func(pid event.PID, heap int64) (private, room int64)
}

// Take runs until ctx ends.
func (u Unasked) Take(ctx context.Context) {
	if u.Memory == nil {
		u.Memory = func(pid event.PID, heap int64) (int64, int64) { return proc.PrivateBytes(pid), Room(pid, heap) }
	}
	budgets := map[event.PID]*budget{}
	for looked, next := time.Now(), time.Now().Add(shortestPeriod); Pause(ctx, time.Until(next)); {
		previous := looked
		looked = time.Now()
		next = looked.Add(shortestPeriod)
		heaps, _ := u.Capture.Heaps() // one that cannot be listed now is tried again
		maps.DeleteFunc(budgets, func(pid event.PID, _ *budget) bool { return heaps != nil && !hasKey(heaps, pid) })
		for _, pid := range slices.Sorted(maps.Keys(heaps)) {
			if budgets[pid] == nil {
				budgets[pid] = &budget{started: previous}
			}
			b := budgets[pid]
			private, room := u.Memory(pid, heaps[pid].LiveBytes)
			b.measure(heaps[pid], private)
			u.takeIfDue(ctx, pid, b, room)
			if b.due.After(time.Now()) && b.due.Before(next) {
				next = b.due
			}
		}
	}
}

func hasKey[V any](m map[event.PID]V, pid event.PID) bool {
	_, has := m[pid]
	return has
}

func (u Unasked) takeIfDue(ctx context.Context, pid event.PID, b *budget, room int64) {
	asked := time.Now()
	if asked.Before(b.due) {
		return
	}
	if reason := b.objection(asked, room); reason != "" {
		if b.overdue(asked) {
			u.Skipped(pid, reason)
		}
		return
	}
	pause, err := u.Capture.Snapshot(ctx, pid)
	switch {
	case err == nil:
		u.Skipped(pid, "")
	case errors.Is(err, ErrNoHeap) || ctx.Err() != nil:
		return
	default:
		u.Warn("A snapshot failed: " + err.Error())
		// It may have paused the program for all that time.
		pause = time.Since(asked)
	}
	b.spend(asked, pause)
}
