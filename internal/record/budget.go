package record

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/source/dotnet/clr"
)

const (
	// A process is paused for at most one part in pauseShare of its life so far, and for longestPause at a time.
	pauseShare   = 20
	longestPause = time.Second
	// pausePerObject is a little over what walking one small object takes on a slow machine.
	pausePerObject = 400 * time.Nanosecond
	// bytesPerObject is what an object and its references take in the buffers that a snapshot fills.
	bytesPerObject = 100
	// leastBytes is what any snapshot may take, for its session and its collection.
	leastBytes = 8 << 20
	// startUpBytes is what a runtime may take between two looks for itself, and not for objects.
	startUpBytes = 64 << 20

	// How long a command will run is not known, so snapshots are spaced by its age: five in six seconds, and some thirty more in a day.
	shortestPeriod = time.Second
	ageShare       = 3
)

// budget is what the unasked snapshots of one process have cost, and what the next would.
type budget struct {
	started, last, due time.Time
	spent              time.Duration
	// pause is that of the last snapshot, and walked the heap at that time.
	pause  time.Duration
	walked clr.HeapSize

	heap    clr.HeapSize
	private int64
	// unreported is the process's latest growth, of which events may still be on their way.
	unreported int64
}

func (b *budget) measure(heap clr.HeapSize, private int64) {
	b.unreported = max(0, private-b.private-startUpBytes)
	b.heap, b.private = heap, private
}

// nextPause takes the last pause, and adds as many objects as can have joined the heap since.
func (b *budget) nextPause() time.Duration {
	grown := max(0, b.heap.LiveBytes-b.walked.LiveBytes)
	objects := min(grown/clr.SmallObjectBytes, b.heap.Allocated-b.walked.Allocated) + b.unreported/clr.SmallObjectBytes
	return b.pause + time.Duration(objects)*pausePerObject
}

// objection says why no snapshot may be taken now, or is empty.
func (b *budget) objection(now time.Time, room int64) string {
	pause := b.nextPause()
	needed := leastBytes + min(2*b.heap.LiveBytes, int64(pause/pausePerObject)*bytesPerObject)
	switch {
	case pause > longestPause:
		return fmt.Sprintf("snapshots were skipped, since one would pause the program for about %v", pause.Round(100*time.Millisecond))
	// The other half is left for whatever the program does next.
	case needed > room/2:
		return fmt.Sprintf("snapshots were skipped, since one would take %s of the %s that the program has left", humanize.IBytes(uint64(needed)), humanize.IBytes(uint64(room)))
	case b.spent+pause > now.Sub(b.started)/pauseShare:
		return fmt.Sprintf("snapshots were skipped, since they would pause the program for over %d%% of its run", 100/pauseShare)
	}
	return ""
}

// overdue is true if the later half of the process's life has had no snapshot.
func (b *budget) overdue(now time.Time) bool { return now.Sub(b.last) > now.Sub(b.started)/2 }

func (b *budget) spend(at time.Time, pause time.Duration) {
	b.last, b.pause, b.walked = at, pause, b.heap
	b.spent += pause
	b.due = at.Add(max(shortestPeriod, at.Sub(b.started)/ageShare))
}
