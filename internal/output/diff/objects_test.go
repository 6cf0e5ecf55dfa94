package diff

import (
	"cmp"
	"strings"
	"testing"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/heaptest"
)

func TestObjectsAreFixedOnlyIfMadeAndCollected(t *testing.T) {
	for name, c := range map[string]struct {
		made             table.Allocation
		alive, snapshots int
		status           Status
		reason           string
	}{
		"collected":               {table.Allocation{Count: 200}, 1, 2, Fixed, "left 1 of 200"},
		"still alive":             {table.Allocation{Count: 200}, 150, 2, Unverified, "still left 150 of 200"},
		"never made":              {table.Allocation{Count: 200, Type: "Other"}, 0, 2, Unverified, "two heap snapshots"},
		"one snapshot":            {table.Allocation{Count: 200}, 0, 1, Unverified, "two heap snapshots"},
		"only sampled":            {table.Allocation{Count: 200, Sampled: true}, 0, 2, Unverified, "a repro that makes them"},
		"made after the snapshot": {table.Allocation{Count: 200, At: table.At{Nanos: 1e15}}, 0, 2, Unverified, "made and then collected"},
	} {
		program := heaptest.New()
		list, items := program.List("Page")
		program.Static("Open", list)
		for range c.alive {
			items.Add(program.New("Page", 32))
		}
		for range c.snapshots {
			program.Snapshot()
		}
		c.made.Owner, c.made.Type = heaptest.Owner, cmp.Or(c.made.Type, "Page")
		after, err := analyze.Run(t.Context(), program.Store(t, &c.made), analyze.Options{Detail: describe.Everything})
		if err != nil {
			t.Fatal(err)
		}
		after.Report.Trace = report().Trace
		before := report(finding.Finding{ID: "a", Verdict: finding.Leak, Resource: resource.Object.Name, Type: "Page", Opened: 100, Outstanding: 100})
		if err := CountObjects(after, before); err != nil {
			t.Fatal(err)
		}
		if got := Compare(before, after.Report, nothing).Changes; len(got) != 1 || got[0].Status != c.status || !strings.Contains(got[0].Reason, c.reason) {
			t.Errorf("%s: got %+v, want %s: %s", name, got, c.status, c.reason)
		}
	}
}
