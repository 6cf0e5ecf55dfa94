package pipecapture

import (
	"context"

	"leaktrace/internal/record"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/dotnet/diagipc"
)

// StartSession starts the session that lasts for the whole recording. Heap snapshots arrive in it too.
func StartSession(ctx context.Context, runtime *diagipc.Runtime, allocations record.Allocations) (*diagipc.Session, error) {
	var keywords uint64 = clr.KeywordGC | clr.KeywordGCHandles | clr.KeywordLoader | clr.KeywordJIT | clr.KeywordILMaps |
		clr.KeywordThreading | clr.KeywordTypes | clr.KeywordTypeNames | clr.KeywordSurvival | clr.KeywordHeapDump
	switch allocations {
	case record.Exact:
		keywords |= clr.KeywordEveryAllocation
	case record.Adaptive:
		keywords |= clr.KeywordAdaptiveAllocation
	case record.Sampled:
		keywords |= clr.KeywordAllocationSampling
	}
	return runtime.Trace(ctx, diagipc.Tracing{BufferMiB: bufferMiB(runtime), Rundown: true, Providers: []diagipc.Provider{
		{Name: clr.RuntimeProvider.String(), Keywords: keywords, Level: clr.LevelVerbose},
		{Name: clr.FrameworkProvider.String(), Keywords: clr.KeywordTimers, Level: clr.LevelInformational},
	}})
}

// bufferMiB leaves room for a whole snapshot, which is at most twice the size
// of the heap. The runtime allocates only as much as the reader is behind.
func bufferMiB(runtime *diagipc.Runtime) uint32 {
	const least, most = 1024, 4095 // the runtime counts the bytes in 32 bits
	memory, err := inspect(runtime.PID).MemoryInfo()
	if err != nil {
		return least
	}
	return uint32(min(max(least, 2*memory.RSS>>20), most))
}
