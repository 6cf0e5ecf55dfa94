package pipecapture

import (
	"context"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/record"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/dotnet/diagipc"
)

// StartSession starts the session that lasts for the whole recording. Heap snapshots arrive in it too.
func StartSession(ctx context.Context, runtime *diagipc.Runtime, plan record.Plan) (*diagipc.Session, error) {
	var keywords uint64 = clr.KeywordGC | clr.KeywordGCHandles | clr.KeywordLoader | clr.KeywordJIT | clr.KeywordILMaps |
		clr.KeywordThreading | clr.KeywordTypes | clr.KeywordTypeNames | clr.KeywordSurvival | clr.KeywordHeapDump
	switch plan.Allocations {
	case record.Exact:
		keywords |= clr.KeywordEveryAllocation
	case record.Adaptive:
		keywords |= clr.KeywordAdaptiveAllocation
	case record.Sampled:
		keywords |= clr.KeywordAllocationSampling
	}
	return runtime.Trace(ctx, diagipc.Tracing{BufferMiB: bufferMiB(runtime.PID, plan.AsksForSnapshots), Rundown: true, Providers: []diagipc.Provider{
		{Name: clr.RuntimeProvider.String(), Keywords: keywords, Level: clr.LevelVerbose},
		{Name: clr.FrameworkProvider.String(), Keywords: clr.KeywordTimers, Level: clr.LevelInformational},
	}})
}

// bufferMiB is the most that the runtime holds, inside the program, for a reader that is behind. It is enough for a
// whole snapshot, which is at most twice the size of the heap, but only as far as the process has the room.
func bufferMiB(pid event.PID, snapshots bool) uint32 {
	const least, usual, most = 4, 1024, 4095 // the runtime counts the bytes in 32 bits
	spare := record.Room(pid, 0) / 4
	if snapshots {
		spare *= 2
	}
	wanted := max(usual, 2*proc.PrivateBytes(pid)>>20)
	return uint32(max(least, min(wanted, spare>>20, most)))
}
