package agent

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"leaktrace/event"
	"leaktrace/internal/monitor/counters"
	"leaktrace/internal/proc"
	"leaktrace/internal/proc/pace"
	"leaktrace/internal/table"
)

// silenceTime is how long handle events may lag behind the system's count before tracing is suspect.
const silenceTime = 10 * time.Second

// limitsPeriod is the least time between two readings of the limits that are dear to read.
const limitsPeriod = 2 * time.Second

// sampleHandleCounts stores the system's own count for each target, ever less often as the recording ages.
func sampleHandleCounts(ctx context.Context, s *store) {
	began := time.Now()
	var limited map[table.Owner]time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pace.Next(min(time.Since(began)/100, 10*time.Second))):
		}
		before := limited
		limited = map[table.Owner]time.Time{}
		for _, owner := range s.targets() {
			if limited[owner] = before[owner]; time.Since(before[owner]) > max(limitsPeriod, time.Since(began)/10) {
				limited[owner] = time.Now()
				sampleLimits(s, owner)
			}
			n, err := (&process.Process{Pid: owner.PID}).NumFDsWithContext(ctx)
			// A process that is on its way out has no descriptors, or cannot be asked.
			if err == nil && n > 0 {
				row := &table.HandleCount{Owner: owner, Handles: int64(n), Limit: counters.DescriptorLimit(owner.PID)}
				// On macOS the figure includes shared memory.
				if runtime.GOOS != "darwin" {
					row.PrivateBytes = proc.PrivateBytes(event.PID(owner.PID))
				}
				_ = s.addAt(time.Now(), &row.At, row)
			}
			for counter, n := range counters.GUI(owner.PID) {
				row := &table.QuotaCount{Owner: owner, Resource: counter.Resource(), Count: n, Quota: counters.Quota(counter)}
				_ = s.addAt(time.Now(), &row.At, row)
			}
		}
		if pid := s.silentTarget(); pid != 0 {
			s.Warn(fmt.Sprintf("Tracing is not working: the handle count of pid %d moves, but no handle event arrives. Run `leaktrace doctor`.", pid))
		}
	}
}

func sampleLimits(s *store, owner table.Owner) {
	for _, usage := range counters.Usages(owner.PID) {
		row := &table.QuotaCount{Owner: owner, Resource: usage.Resource, Count: usage.Count, Quota: usage.Limit}
		_ = s.addAt(time.Now(), &row.At, row)
	}
}

func (s *store) targets() []table.Owner {
	s.mu.Lock()
	defer s.mu.Unlock()
	var owners []table.Owner
	for _, t := range s.tally.targets {
		owners = append(owners, t.Owner)
	}
	return owners
}

// silentTarget returns a pid whose count moved some time ago while no handle event has come at all, or 0.
func (s *store) silentTarget() int32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.manifest.HandleTracing || s.manifest.Settings["types"] != "" || s.tally.sawHandles {
		return 0
	}
	for _, t := range s.tally.targets {
		if !t.moved.IsZero() && time.Since(t.moved) > silenceTime {
			return t.PID
		}
	}
	return 0
}
