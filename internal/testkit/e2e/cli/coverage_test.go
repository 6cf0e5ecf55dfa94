package cli_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"leaktrace/internal/finding"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/trace"
)

func example() string { return filepath.Join(testenv.Root(), "examples", "sawtooth.nettrace.zip") }

func TestEveryFormatSaysWhatWasNotChecked(t *testing.T) {
	const gap, command = "managed objects", "leaktrace record --snapshot-every 1s --name sawtooth"
	contains(t, leaktrace(t, 0, "report", example()).Stdout, "Checked in sawtooth (pid ", gap, command)
	contains(t, leaktrace(t, 0, "report", example(), "--format", "html").Stdout, gap, "<code>"+command+"</code>")
	contains(t, leaktrace(t, 0, "diff", example(), example()).Stdout, gap, command)
	contains(t, leaktrace(t, 0, "diff", example(), example(), "--format", "json").Stdout, `"coverage"`, command)
	p, err := profile.ParseData([]byte(leaktrace(t, 0, "report", example(), "--format", "pprof").Stdout))
	must(t, err)
	contains(t, strings.Join(p.Comments, "\n"), gap, command)
	want := finding.Check{Resource: "object", What: gap, Reason: "that takes two complete heap snapshots", Command: command}
	if c := reportOf(t, example()).Coverage; len(c) != 1 || !slices.Contains(c[0].NotChecked, want) {
		t.Errorf("coverage %+v", c)
	}
}

func TestAWindowIsNamedAndClearsNothingOutsideIt(t *testing.T) {
	file := etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		s.Sleep(time.Second)
		app.Main.Close(app.Main.Open("Key", app.Stack(0x20)))
		for range 30 {
			s.Sleep(2 * time.Second)
			app.Main.Open("Event", app.Stack(0x10))
		}
	})
	contains(t, leaktrace(t, 0, "report", file, "--to", "2s").Stdout,
		"no leak found in what was checked (only between the start and 2s of 61 s", "the rest of the trace", "`leaktrace report "+plain.Quote(file)+"`")
	contains(t, leaktrace(t, 1, "report", file, "--to", "100ms", "--fail-on", "leak").Stdout, "No verdict", "Nothing was opened between the start and 100ms")
}

func TestSourcesImportedTogetherKeepTheirOwnFindings(t *testing.T) {
	lossy := etlscript.File(t, etlscript.Options{NoEndRundown: true}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		s.Lose(func() {
			for range 500 {
				app.Main.Close(app.Main.Open("Key", app.Stack(0x20)))
			}
		})
		app.Main.Open("Key", app.Stack(0x20))
	})
	for _, files := range [][]string{
		{leakyFile(t, "a"), example()},
		{lossy, testenv.Shared(t, "traces/dotnet/inlined.nettrace")},
		{testenv.Shared(t, "traces/handles/runner.etl.zip"), testenv.Shared(t, "traces/dotnet/sawtooth-launched.nettrace"), testenv.Shared(t, "traces/dotnet/timers.nettrace")},
	} {
		dir := filepath.Join(t.TempDir(), "trace")
		leaktrace(t, 0, append([]string{"import", "-o", dir}, files...)...)
		var apart []string
		for _, file := range files {
			if found := answers(reportOf(t, file)); found != "" {
				apart = append(apart, strings.Split(found, "; ")...)
			}
		}
		if together := strings.Split(answers(reportOf(t, dir)), "; "); !slices.Equal(slices.Sorted(slices.Values(together)), slices.Sorted(slices.Values(apart))) {
			t.Errorf("together %q\napart %q", together, apart)
		}
	}
}

// This is the state in which a kill or a full disk leaves an import that has not reached its first checkpoint.
func TestAnUnfinishedImportIsNamedAsTheCause(t *testing.T) {
	dir, m := filepath.Join(t.TempDir(), "trace"), trace.Manifest{Source: "etl", Inputs: []string{"big.etl"}}
	w, err := trace.Create(dir, m)
	must(t, err)
	must(t, w.Close(m))
	text := leaktrace(t, 0, "report", dir).Stdout
	if contains(t, text, "No verdict", "The import did not finish", "`leaktrace import big.etl`"); strings.Contains(text, "recorded without") {
		t.Error(text)
	}
}

func TestACommandLineIsRepeatedOnlyIfItIsInert(t *testing.T) {
	for commandLine, want := range map[string]string{
		`app.exe --port 80`:     "leaktrace record -- app.exe --port 80",
		`app.exe $(reboot) & x`: "leaktrace record --name app.exe",
	} {
		dir, m := filepath.Join(t.TempDir(), "trace"), trace.Manifest{Source: "etw", Complete: true}
		w, err := trace.Create(dir, m)
		must(t, err)
		w.Append(&table.Process{Owner: table.Owner{Process: 1, PID: 7}, Op: table.OpStart, Name: "app.exe", CommandLine: commandLine, Target: true})
		must(t, w.Close(m))
		if got := reportOf(t, dir).Coverage[0].NotChecked[0].Command; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
