package analyze_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/trace"
)

// app is a scripted process. Its functions are offsets, innermost first.
type app struct {
	*etlscript.Process
	*etlscript.Script
}

func (a app) open(typeName string, at ...uint64) *etlscript.Handle {
	return a.Main.Open(typeName, a.Stack(at...))
}

func (a app) use(typeName string, at ...uint64) { a.Main.Close(a.open(typeName, at...)) }

// work is activity that leaks nothing.
func (a app) work(n int) {
	for range n {
		a.use("Key", 0xF00)
	}
}

func (a app) closeAll(handles []*etlscript.Handle) {
	for _, h := range handles {
		a.Main.Close(h)
	}
}

func (a app) openMany(n int, typeName string, at ...uint64) (handles []*etlscript.Handle) {
	for range n {
		handles = append(handles, a.open(typeName, at...))
	}
	return handles
}

func scripted(t *testing.T, options etlscript.Options, script func(app)) string {
	t.Helper()
	return etlscript.File(t, options, func(s *etlscript.Script) { script(app{s.Running("app.exe", 100), s}) })
}

func diagnoseFile(t *testing.T, file string, keepSurvivors bool, options analyze.Options) *finding.Report {
	t.Helper()
	var report *finding.Report
	err := agent.Import(t.Context(), []string{file}, agent.Options{
		Dir: filepath.Join(t.TempDir(), "trace"), KeepSurvivors: keepSurvivors,
		Derive: func(r *trace.Reader) error {
			result, err := analyze.Run(t.Context(), r, options)
			if err == nil {
				report = result.Report
			}
			return err
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// summary words the noteworthy findings as "verdict Type outstanding/opened site<caller".
func summary(r *finding.Report) string {
	var lines []string
	for _, f := range r.Findings {
		if !f.Noteworthy() {
			continue
		}
		line := fmt.Sprintf("%s %s %d/%d %s", f.Verdict, f.Type, f.Outstanding, f.Opened, f.Site)
		if f.Caller != "" {
			line += "<" + f.Caller
		}
		for _, part := range f.Parts {
			line += fmt.Sprintf(" with %d %s", part.Count, part.Type)
		}
		lines = append(lines, strings.TrimSpace(strings.ReplaceAll(line, "app.exe+", "")))
	}
	return strings.Join(lines, "; ")
}

type scenario struct {
	name    string
	options etlscript.Options
	script  func(app)
	want    string
	// because is part of the first finding's evidence.
	because string
}

// check runs each scenario with everything kept and with survivors only, which must agree.
func check(t *testing.T, scenarios []scenario) {
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			file := scripted(t, c.options, c.script)
			for _, keepSurvivors := range []bool{false, true} {
				report := diagnoseFile(t, file, keepSurvivors, analyze.Options{})
				if got := summary(report); got != c.want {
					t.Errorf("with KeepSurvivors %v:\n got %s\nwant %s", keepSurvivors, got, c.want)
				} else if c.because != "" && !strings.Contains(report.Findings[0].Evidence, c.because) {
					t.Errorf("with KeepSurvivors %v, the evidence lacks %q: %s", keepSurvivors, c.because, report.Findings[0].Evidence)
				}
			}
		})
	}
}
