//go:build linux && amd64

package wine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"leaktrace/agent"
	"leaktrace/internal/testkit/winetest"
)

func TestDoctorPasses(t *testing.T) {
	m := newMachine(t)
	m.start("leaky", "logger", "other").wait(0)
	m.installFramework()
	m.start("leaktrace", "doctor", "--bundle", "bundle.json").wait(0).
		expect("ok    GDI and USER", "ok    --name", "ok    handle list", "ok    marks", "ok    --pid", "ok    --types", "ok    .NET Framework", "ok    timers", "ok    snapshot").
		expect("ok    privileges", "5 of 6 are free", "leaked 100 handles, and all were found", "blamed on leaktrace.exe", "ok    user provider").
		expectNot("FAIL")
	m.expectNoSession()

	// The bundle is replayed here, on Linux.
	replayed, err := agent.Analyze(t.Context(), filepath.Join(m.dir, "bundle.json"), agent.AnalyzeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, f := range replayed.Findings {
		if f.Verdict == "leak" {
			got = append(got, fmt.Sprint(f.Outstanding, " ", f.Type))
		}
	}
	if slices.Sort(got); !slices.Equal(got, []string{"100 Accelerator", "100 Job", "100 Pen"}) {
		t.Errorf("the bundle gives %q", got)
	}
}

func TestDoctorChecksTheRealPowerShell(t *testing.T) {
	for quirk, want := range map[string]struct {
		status int
		phrase string
	}{"": {0, "ok    timers"}, "no-timer-events": {1, "FAIL  timers"}} {
		m := newMachine(t).with(`WINEPATH=C:\pwsh`, "STANDIN_QUIRKS="+quirk)
		doctor := m.startCommand(winetest.Console(prefix.Command("sh", "-c", `wine "$0" doctor >checks`, program("leaktrace")))).wait(want.status)
		doctor.log = filepath.Join(m.dir, "checks")
		doctor.expect("ok    .NET ", want.phrase, "ok    snapshot")
	}
}

// installFramework puts the scripted runtime where doctor looks for PowerShell, ahead of Wine's own.
func (m machine) installFramework() {
	runtime := prefix.DriveC("windows", "Microsoft.NET", "Framework64", "v4.0.30319")
	m.Cleanup(func() { _ = os.Remove(filepath.Join(runtime, "clr.dll")) })
	err := errors.Join(os.MkdirAll(runtime, 0o700), os.WriteFile(filepath.Join(runtime, "clr.dll"), nil, 0o600),
		os.Link(program("managed"), prefix.System32("powershell.exe")))
	if m.Cleanup(func() { _ = os.Remove(prefix.System32("powershell.exe")) }); err != nil {
		m.Fatal(err)
	}
}

func TestDoctorNamesTheBrokenLink(t *testing.T) {
	for env, link := range map[string]string{
		"STANDIN_QUIRKS=not-elevated":     "privileges",
		"STANDIN_FAIL=ProcessTrace=4201":  "session",
		"STANDIN_QUIRKS=silent":           "handle events",
		"STANDIN_QUIRKS=no-kernel-stacks": "call stacks",
		"STANDIN_QUIRKS=no-user-events":   "user provider",
		"STANDIN_QUIRKS=no-win32k":        "GDI and USER",
	} {
		t.Run(link, func(t *testing.T) {
			m := newMachine(t)
			m.with(env).start("leaktrace", "doctor").wait(1).expect("FAIL  "+link, "1 of the checks failed")
			m.expectNoSession()
		})
	}
	t.Run("logger slots", func(t *testing.T) {
		m := newMachine(t)
		m.fillLoggerSlots()
		m.start("leaktrace", "doctor").wait(1).expect("FAIL  logger slots", "WPR_initiated")
	})
}
