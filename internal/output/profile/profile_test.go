package profile

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/testenv"
)

func sample() *finding.Report {
	frame := func(function string) finding.Frame {
		return finding.Frame{Module: "app.exe", Function: function, File: "app.c", Line: 9}
	}
	return &finding.Report{Notes: []string{"3 events were lost"}, Findings: []finding.Finding{
		{Verdict: finding.Leak, Type: "Strong", Process: "app.exe", Opened: 40, Outstanding: 30, RetainedBytes: new(int64(1000)), Paths: []finding.Path{
			{Frames: []finding.Frame{frame("pin"), frame("first")}, Opened: 20, Outstanding: 10},
			{Frames: []finding.Frame{frame("pin"), frame("second")}, Opened: 20, Outstanding: 20},
		}},
		{Verdict: finding.Undisposed, Type: "File", Process: "other.exe", Opened: 9, Outstanding: 2, Finalized: 7},
		{Verdict: finding.Plateau, Type: "Key\x1b[2J", Process: "app.exe", Opened: 5, Outstanding: 5, Stack: []finding.Frame{frame("Pool<int>::grow\x1b[2J")}},
	}}
}

func TestGoToolPprofReadsIt(t *testing.T) {
	var encoded bytes.Buffer
	if err := Write(&encoded, sample()); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "leaks.pprof")
	if err := os.WriteFile(path, encoded.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	for flags, wants := range map[string][]string{
		"-top":                                {`Type: outstanding`, `of 37 total`, `(?m)^ +30 .* app.exe!pin$`, ` 20 .* app.exe!second`, `Pool<int>::grow\\x1b`, `3 events were lost`},
		"-top -lines -sample_index=opened":    {`of 54 total`, `40 .* app.exe!pin app.c:9`},
		"-top -sample_index=finalized":        {`7 .* \[File, no stack\]`},
		"-top -sample_index=retained -unit=B": {`of 1000B total`, `333B .*!first`, `667B .*!second`},
		"-top -tagfocus=verdict=plateau":      {`accounting for 5,`},
		"-tags":                               {`: other.exe`, `: Key\\x1b`, `: undisposed`},
	} {
		args := append(append([]string{"tool", "pprof"}, strings.Fields(flags)...), path)
		result := testenv.Run(t, exec.Command(testenv.Tool(t, "go"), args...))
		if result.Status != 0 || result.Stderr != "" || strings.Contains(result.Stdout, "\x1b") {
			t.Errorf("pprof %s: %+v", flags, result)
		}
		for _, want := range wants {
			if !regexp.MustCompile(want).MatchString(result.Stdout) {
				t.Errorf("pprof %s lacks %q:\n%s", flags, want, result.Stdout)
			}
		}
	}
}
