//go:build !windows

package doctor

import (
	"fmt"
	"strings"
	"testing"
)

func TestChannelSaysWhatToChange(t *testing.T) {
	for name, c := range map[string]struct{ variable, value, phrase string }{
		"healthy":              {"DOTNET_EnableDiagnostics", "1", "<nil>"},
		"diagnostics off":      {"DOTNET_EnableDiagnostics", "0", "DOTNET_EnableDiagnostics=0"},
		"TMPDIR is not needed": {"TMPDIR", "/no/such/folder", "<nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			if err := checkChannel(); !strings.Contains(fmt.Sprint(err), c.phrase) {
				t.Error(err)
			}
		})
	}
}
