package dotnet

import (
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/program"
)

const (
	// memoryUnit is the growth of native memory that weighs as much as one handle.
	memoryUnit = 1 << 20
	// leastMemoryRise is what the later half of a recording must add. The JIT and the loader take less once a program is at work.
	leastMemoryRise = 16 << 20
)

// nativeMemory audits the process's memory outside the managed heap. A leak of anything else may hold any amount of that.
func (d detector) nativeMemory(found []detect.Candidate) []detect.Candidate {
	if !d.SampledMemory() {
		return nil
	}
	bytes := d.nativeBytes().Within(d.Window)
	var units series.Series
	for _, s := range bytes {
		units = append(units, series.Sample(s.End, s.Open/memoryUnit))
	}
	rise, evidence := judge.AssessTotal(units)
	if rise == 0 || !evidence.Growing() || int64(evidence.Excess)*memoryUnit-bytes[len(bytes)/2].Open < leastMemoryRise {
		return nil
	}
	for _, c := range found {
		if c.Kind != resource.Object && c.Decision().Listed() && c.Decision().Verdict() != judge.Unclear || c.Stall != nil {
			return nil
		}
	}
	allocations := d.calls(func(c *program.Call) bool { return resource.NativeAllocator.MatchString(c.Function()) })
	return []detect.Candidate{{
		Kind: resource.Memory, Type: finding.NativeMemory, ID: detect.NewID(resource.Memory.Name, finding.NativeMemory, strings.ToLower(d.Name)),
		Evidence: []judge.Evidence{evidence.With(judge.OnlyATotal, true)},
		Total:    &detect.Total{Counts: bytes, Rise: rise * memoryUnit},
		Site:     detect.Site{Others: allocations.prefer(isHot).lines()},
	}}
}

// nativeBytes takes from each sample of private memory the most that the managed heap has been by then, since the collector keeps its pages.
// Between collections the heap is what the last one left, and what has been allocated since.
func (d detector) nativeBytes() (bytes series.Series) {
	gcs, allocations := d.GCs, d.Allocations
	var left, logged, sampled, most int64
	for _, sample := range d.OSHandles {
		for len(allocations) > 0 && allocations[0].Nanos <= sample.Nanos {
			if allocations[0].Sampled {
				sampled += allocations[0].Bytes
			} else {
				logged += allocations[0].Bytes
			}
			allocations = allocations[1:]
		}
		most = max(most, left+max(logged, sampled))
		for len(gcs) > 0 && gcs[0].Nanos <= sample.Nanos {
			left, logged, sampled, gcs = gcs[0].HeapBytes, 0, 0, gcs[1:]
			most = max(most, left)
		}
		if sample.PrivateBytes > 0 {
			bytes = append(bytes, series.Sample(sample.Nanos, max(0, sample.PrivateBytes-most)))
		}
	}
	return bytes
}
