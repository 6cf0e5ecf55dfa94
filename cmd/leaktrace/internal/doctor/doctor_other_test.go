//go:build !windows

package doctor

import (
	"strings"
	"testing"
)

func TestChecksOffWindows(t *testing.T) {
	for name, c := range map[string]struct {
		variable, value string
		passes          bool
		phrase          string
	}{
		"healthy":             {"DOTNET_EnableDiagnostics", "1", true, "ok    .NET channel"},
		"diagnostics off":     {"DOTNET_EnableDiagnostics", "0", false, "DOTNET_EnableDiagnostics=0"},
		"no temporary folder": {"TMPDIR", "/no/such/folder", false, "set TMPDIR"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			var out strings.Builder
			err := Run(t.Context(), &out)
			if (err == nil) != c.passes || !strings.Contains(out.String(), c.phrase) || !strings.Contains(out.String(), "needs Windows") {
				t.Errorf("error %v, and:\n%s", err, &out)
			}
		})
	}
}
