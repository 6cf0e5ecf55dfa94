package query

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"leaktrace/agent"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

// violations each select the rows that break one rule.
var violations = []string{
	"FROM sites WHERE NOT (closed_exit <= outstanding AND outstanding <= opened AND least(closed_code, closed_finalizer, closed_exit) >= 0)",
	"FROM outstanding WHERE outstanding < 0 OR process_outstanding < outstanding",
	"FROM handles WHERE closed_at < opened_at",
	"SELECT trace_id, handle_id FROM handles GROUP BY ALL HAVING count(*) > 1",
	"SELECT trace_id, process_key FROM process_instances GROUP BY ALL HAVING count(*) > 1",
	`SELECT trace_id, process_key, type, sum(outstanding) FROM sites WHERE resource = 'handle' GROUP BY ALL HAVING sum(outstanding) > 0
	 EXCEPT SELECT trace_id, process_key, type, count(*) FROM unclosed WHERE resource = 'handle' AND attribution NOT IN ('older', 'left_in_child') GROUP BY ALL`,
	`SELECT trace_id, process_key, resource, sum(outstanding) FROM sites GROUP BY ALL
	 EXCEPT SELECT trace_id, process_key, resource, arg_max(process_outstanding, interval_no) FROM outstanding GROUP BY ALL`,
}

func checkInvariants(t *testing.T, fleet []string) {
	e := defaultEngine(t)
	expect(t, e, fleet, "SELECT count(*) > 20 FROM sites WHERE outstanding > 0", "true")
	for _, sql := range violations {
		expect(t, e, fleet, sql)
	}
}

// chaos scripts processes that open, pass on and close handles at random, exit, and lose events.
func chaos(s *etlscript.Script, random *rand.Rand) {
	var processes [3]*etlscript.Process
	var held [3][]*etlscript.Handle
	for i := range processes {
		processes[i] = s.Running("app.exe", uint32(100+4*i))
		held[i] = append(held[i], processes[i].Holds("Key"))
	}
	step := func() {
		i, other := random.IntN(3), random.IntN(3)
		p, stack, k := processes[i], processes[i].Stack(0x10+random.Uint64N(3), 0x100+random.Uint64N(2)), random.IntN(max(1, len(held[i])))
		switch roll := random.IntN(100); {
		case roll < 45 || len(held[i]) == 0:
			held[i] = append(held[i], p.Main.Open([]string{"Event", "File"}[roll%2], stack))
		case roll < 55:
			held[other] = append(held[other], p.Main.Duplicate(held[i][k], processes[other], stack))
		case roll < 99 || other == i:
			processes[other].Main.Close(held[i][k])
			held[i] = slices.Delete(held[i], k, k+1)
		default:
			processes[other].Exit()
			processes[other], held[other] = p.Main.Spawn("child.exe", uint32(100+4*other), stack, held[i][k]), nil
		}
		s.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
	}
	for range 600 {
		if random.IntN(30) == 0 {
			s.Lose(step)
		} else {
			step()
		}
	}
}

func TestViewsKeepTheirInvariants(t *testing.T) {
	var fleet []string
	for seed := range uint64(12) {
		file := etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) { chaos(s, rand.New(rand.NewPCG(seed, 1))) })
		fleet = append(fleet, imported(t, file, agent.Options{KeepSurvivors: seed%3 == 0}))
	}
	checkInvariants(t, fleet)
}

func TestViewsKeepTheirInvariantsOnTheSharedTraces(t *testing.T) {
	testenv.Slow(t)
	var fleet []string
	for _, pattern := range []string{"handles/*.zip", "dotnet/*.nettrace"} {
		files, err := filepath.Glob(testenv.Shared(t, "traces/"+pattern))
		check(t, err)
		for _, file := range files {
			fleet = append(fleet, imported(t, file, agent.Options{}))
		}
	}
	checkInvariants(t, fleet)
}
