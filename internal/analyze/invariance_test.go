package analyze_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"time"

	"github.com/zeebo/xxh3"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/corpus"
	"leaktrace/internal/testkit/heaptest"
	"leaktrace/internal/testkit/recordings"
	"leaktrace/trace"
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

func TestASnapshotDuringShutdownChangesNoAnswer(t *testing.T) {
	t.Parallel()
	verdictOf := func(c *corpus.Case, atShutdown bool) finding.Verdict {
		p, items := c.Heap()
		if atShutdown {
			items.Refs = items.Refs[:min(1, len(items.Refs))]
			p.Snapshot()
		}
		return objectsIn(t, p.Store(t, &table.Process{At: p.Now(), Owner: heaptest.Owner, Op: table.OpEnd})).Verdict
	}
	again := corpus.Generate(*seed, 2)
	for i, c := range corpus.Generate(*seed, 2) {
		was, now := verdictOf(c, false), verdictOf(again[i], true)
		if c.Truth == corpus.Leak && was.NeedsAttention() && !now.NeedsAttention() || was != finding.Leak && now == finding.Leak {
			t.Errorf("#%d %s: %s became %s", i, c.Name, was, now)
		}
	}
}

// addWork has a new site open and close so many handles in each of some intervals.
func addWork(p *load.Process, from, to int, each int32) {
	g := p.Group(table.Group{Owner: p.Owner, Resource: resource.Handle.Name, Type: "Section", Attribution: table.FromEvent})
	for i := from; i < to; i++ {
		g.Steps = append(g.Steps, series.Step{Interval: int32(i), Peak: 1, Opened: each, Closed: each})
		g.Opened += int64(each)
	}
}

var recordingChanges = map[string]func(*load.Process, *rand.Rand){
	"work before": func(p *load.Process, random *rand.Rand) { addWork(p, 0, 1, 50+random.Int32N(20_000)) },
	"work during": func(p *load.Process, random *rand.Rand) {
		from := random.IntN(len(p.Intervals))
		addWork(p, from, from+1+random.IntN(len(p.Intervals)-from), 1+random.Int32N(2000))
	},
	"work after": func(p *load.Process, random *rand.Rand) {
		const intervals = 20
		step := int64(float64(p.End-p.Start) * math.Pow(10, 4*random.Float64()-3) / intervals)
		for range intervals {
			p.End += step
			p.Intervals = append(p.Intervals, p.End)
		}
		addWork(p, len(p.Intervals)-intervals, len(p.Intervals), 1+random.Int32N(2000))
	},
	"idle after": func(p *load.Process, random *rand.Rand) { p.End += random.Int64N(10 * (p.End - p.Start + 1)) },
}

func TestStoredRecordingsKeepTheirAnswers(t *testing.T) {
	for _, c := range storedCases(t) {
		t.Run(c.Name(), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			before, err := recordings.Replay(t.Context(), c.Archive(), dir)
			must(t, err)
			r, err := trace.Open(dir)
			must(t, err)
			for name, change := range recordingChanges {
				random := rand.New(rand.NewPCG(*seed, xxh3.HashString(c.Name()+name)))
				after, err := analyze.DiagnoseChanged(r, func(p *load.Process) {
					if len(p.Intervals) > 0 {
						change(p, random)
					}
				})
				must(t, err)
				was, now := worstVerdict(before), worstVerdict(after)
				silenced := c.Run.Bugs != nil && was.NeedsAttention() && !now.NeedsAttention()
				if silenced || c.Run.Bugs == nil && was != finding.Leak && now == finding.Leak {
					t.Errorf("with %s, %s became %s: %s", name, was, now, after.Findings[0].Evidence)
				}
			}
		})
	}
}

func worstVerdict(r *finding.Report) finding.Verdict {
	if len(r.Findings) == 0 {
		return finding.Balanced
	}
	return r.Findings[0].Verdict
}
