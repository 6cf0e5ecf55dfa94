package analyze_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/corpus"
)

// What does not matter never turns a listed leak into silence, nor a healthy site into a leak.
func TestUnrelatedWorkAndIdleTimeChangeNoAnswer(t *testing.T) {
	const each = 12
	find := views[0].find
	before := find(t, corpus.Generate(*seed, each))
	for n, change := range corpus.Changes {
		t.Run(change.Name, func(t *testing.T) {
			t.Parallel()
			cases, random := corpus.Generate(*seed, each), rand.New(rand.NewPCG(*seed, uint64(n)))
			for _, c := range cases {
				change.Apply(c, random)
			}
			for i, after := range find(t, cases) {
				c, was := cases[i], before[i].Verdict
				silenced := (c.Truth == corpus.Leak || c.Truth == corpus.Suspect) && was.NeedsAttention() && !after.Verdict.NeedsAttention()
				// What all came within a moment cannot be told from a start-up, once other work follows.
				silenced = silenced && c.Lasts() > 1200*time.Millisecond
				accused := c.Truth == corpus.Healthy && was != finding.Leak && after.Verdict == finding.Leak
				if silenced || accused {
					t.Errorf("#%d %s (%s load, %v, %.3f more): %s became %s: %s", i, c.Name, c.Load, c.Duration, c.Lead+c.Trail, before[i].Reason, after.Reason, after.Evidence)
				}
			}
		})
	}
}
