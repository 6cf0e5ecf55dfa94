package linux

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

var kills = flag.Int("kills", 1000, "how often TestKills kills leaktrace")

// killer kills commands at seeded shares of the time that they take undisturbed.
type killer struct {
	*testing.T
	random *rand.Rand
	rounds int
	// usual follows the machine's load: it grows a little with each kill, and shrinks when a command ends first.
	usual time.Duration
}

func (k *killer) run(cmd *exec.Cmd) {
	must(k, cmd.Start())
	timer := time.AfterFunc(time.Duration(k.random.Float64()*float64(k.usual)), func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait()
	if k.usual += k.usual / 50; timer.Stop() {
		k.usual -= k.usual / 6
	}
}

// each runs a round until the command has been killed often enough.
func (k *killer) each(round func(dir string) *exec.Cmd) {
	for killed := 0; killed < k.rounds && !k.Failed(); {
		dir := filepath.Join(k.TempDir(), "trace")
		if !round(dir).ProcessState.Exited() {
			killed++
		}
		must(k, os.RemoveAll(dir))
	}
}

func leaked(r finding.Report) (n int64) {
	for _, f := range r.Findings {
		n += f.Outstanding
	}
	return n
}

// checkTruthful wants a trace that either is whole and has all that leaked, or says that it is not and invents nothing.
func checkTruthful(t *testing.T, dir string, all int64) {
	if _, err := os.Stat(filepath.Join(dir, "manifest.json")); err != nil {
		if parts, _ := filepath.Glob(filepath.Join(dir, "*", "*.parquet")); parts != nil || testenv.Run(t, exec.Command(leaktrace, "report", dir)).Status != 1 {
			t.Errorf("a folder with no manifest holds %v, or passes for a trace", parts)
		}
		return
	}
	r := report(t, dir)
	admits := slices.ContainsFunc(r.Notes, func(note string) bool {
		return strings.Contains(note, "incomplete") || strings.Contains(note, "did not finish")
	})
	allClear := r.Trace.Judgeable && len(r.Findings) == 0 && r.Trace.Records == 0
	if r.Trace.Complete == admits || r.Trace.Recording || allClear || all > 0 && (leaked(r) > all || r.Trace.Complete && leaked(r) != all) {
		t.Errorf("%d leaked, and the report is %+v", all, r)
	}
}

func TestKills(t *testing.T) {
	testenv.Long(t)
	const lanes = 2
	victims := map[string]func(*killer){"import": killImports, "record": killRecordings, "recovery": killRecoveries, "watch": killWatches}
	needRights(t)
	var all sync.WaitGroup
	for name, victim := range victims {
		for lane := range uint64(lanes) {
			all.Go(func() {
				t.Run(fmt.Sprint(name, lane), func(t *testing.T) {
					victim(&killer{t, rand.New(rand.NewPCG(lane, uint64(len(name)))), *kills / len(victims) / lanes, 400 * time.Millisecond})
				})
			})
		}
	}
	all.Wait()
}

func killImports(k *killer) {
	const leaks = 300
	file := etlscript.File(k, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		for range leaks {
			app.Main.Open("File", app.Stack(0x10))
			for range 20 {
				app.Main.Close(app.Main.Open("Event", app.Stack(0x20)))
			}
			s.Sleep(100 * time.Millisecond)
		}
	})
	k.each(func(dir string) *exec.Cmd {
		cmd := exec.Command(leaktrace, "import", file, "-o", dir)
		k.run(cmd)
		checkTruthful(k.T, dir, leaks)
		return cmd
	})
}

func killRecordings(k *killer) {
	const leaks = 30
	program, _ := turns(k)
	k.each(func(dir string) *exec.Cmd {
		cmd := exec.Command(leaktrace, "record", "-o", dir, "--", program, "/", strconv.Itoa(leaks))
		k.run(cmd)
		checkTruthful(k.T, dir, leaks)
		return cmd
	})
}

// killRecoveries wants every interrupted recovery of one crashed trace to end in the same report.
func killRecoveries(k *killer) {
	program, _ := turns(k)
	recorder, crashed := recordCommand(k, "--pid", start(k, exec.Command(program, "/", "4000")))
	must(k, recorder.Start())
	for began := time.Now(); !strings.Contains(testenv.Run(k, exec.Command(leaktrace, "report", crashed)).Stdout, "LEAK"); time.Sleep(time.Second) {
		if time.Since(began) > time.Minute {
			k.Fatal("the recording shows no leak")
		}
	}
	_, _ = recorder.Process.Kill(), recorder.Wait()
	var want string
	k.each(func(dir string) *exec.Cmd {
		must(k, os.CopyFS(dir, os.DirFS(crashed)))
		cmd := exec.Command(leaktrace, "report", dir)
		if want == "" {
			must(k, cmd.Run())
		} else {
			k.run(cmd)
		}
		r := report(k, dir)
		got := fmt.Sprint(r.Trace.Records, r.Trace.Complete, r.Findings[0].Opened, leaked(r))
		if want == "" {
			want = got
		} else if got != want || r.Trace.Complete {
			k.Errorf("got %s, want %s", got, want)
		}
		return cmd
	})
}

// killWatches keeps one folder through all its kills. In the end every trace there must be reported and uploaded.
func killWatches(k *killer) {
	program, name := turns(k)
	dir, store := k.TempDir(), k.TempDir()
	args := []string{"--name", name, "-o", dir, "--threshold", "handles=5", "--interval", "20ms", "--cooldown", "0s", "--upload", store}
	for range k.rounds {
		target := exec.Command(program, "/", "60")
		must(k, target.Start())
		k.usual = 1500 * time.Millisecond
		k.run(exec.Command(leaktrace, append([]string{"watch"}, args...)...))
		must(k, target.Wait())
	}
	watch, log := startWatch(k, args...)
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		ledger, _ := os.ReadFile(filepath.Join(dir, "watch.json"))
		if strings.Contains(log.String(), "msg=watching") && !strings.Contains(string(ledger), `"unsent": true`) {
			break
		} else if time.Since(began) > 3*time.Minute {
			k.Fatalf("the agent does not catch up:\n%s\n%s", ledger, log)
		}
	}
	stopWatch(k.T, watch)
	local, sent := tracesIn(k.T, dir), tracesIn(k.T, store)
	if len(local) != len(sent) || len(local) == 0 {
		k.Errorf("%d traces were made, and %d sent", len(local), len(sent))
	}
	for _, trace := range local {
		var beside finding.Report
		text, err := os.ReadFile(trace + ".json")
		must(k, err)
		must(k, json.Unmarshal(text, &beside))
		checkTruthful(k.T, filepath.Join(store, beside.Trace.ID), 0)
	}
}
