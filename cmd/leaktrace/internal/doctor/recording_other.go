//go:build !windows

package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"

	"leaktrace/internal/source/dotnet/diagipc"
)

// RunChild has no part to play where there is no kernel tracing.
func RunChild() error { return errors.ErrUnsupported }

func checkRecording(_ context.Context, c *checklist) {
	c.note("kernel handles", "tracing them needs Windows; here leaktrace records .NET programs, and reads traces from any OS")
	c.check(".NET channel", checkChannel(), "leaktrace can listen for the .NET programs that it launches")
}

func checkChannel() error {
	for _, name := range []string{"DOTNET_EnableDiagnostics", "DOTNET_EnableDiagnostics_IPC", "COMPlus_EnableDiagnostics"} {
		if os.Getenv(name) == "0" {
			return fmt.Errorf("%s=0 switches off the diagnostics channel of every .NET program started from here; unset it", name)
		}
	}
	address, err := diagipc.NewAddress()
	if err == nil {
		defer diagipc.RemoveAddress(address)
		var port *diagipc.Port
		if port, err = diagipc.Listen(address, func(*diagipc.Runtime) {}); err == nil {
			port.Close()
			return nil
		}
	}
	return fmt.Errorf("cannot open a socket (%w); set TMPDIR to a local folder that you can write to", err)
}
