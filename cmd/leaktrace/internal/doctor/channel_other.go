//go:build !windows

package doctor

import (
	"fmt"
	"os"

	"leaktrace/internal/source/dotnet/diagipc"
)

const channelWorks = "leaktrace can listen for the .NET programs that it launches"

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
