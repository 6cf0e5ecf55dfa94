package describe

import (
	"testing"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/table"
)

func TestSamplesDoNotOutrankLoggedAllocations(t *testing.T) {
	sampled := table.Allocation{Type: "System.String", Count: 21, Bytes: 2 << 20, Sampled: true}
	logged := table.Allocation{Type: "System.Byte[]", Count: 400, Bytes: 1 << 20}
	for want, allocations := range map[string][]table.Allocation{sampled.Type: {sampled}, logged.Type: {sampled, logged}} {
		p := &detect.Process{Process: &load.Process{Allocations: allocations}, OwnSites: map[table.StackID]string{0: "Audit.Read"}}
		if sites := AllocationSites(p); len(sites) != 1 || sites[0].Type != want {
			t.Errorf("got %+v, want only %s", sites, want)
		}
	}
}
