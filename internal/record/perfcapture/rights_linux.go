package perfcapture

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"leaktrace/internal/safe/plain"
)

// Explain says why system calls cannot be recorded, and what to grant.
func Explain(refusal error) string {
	if !errors.Is(refusal, fs.ErrPermission) {
		return refusal.Error() + "."
	}
	self, _ := os.Executable()
	return fmt.Sprintf("%v. Run leaktrace as root. Or, as root, run `mount -t tracefs none /sys/kernel/tracing` if nothing is mounted there, and "+
		"`setcap cap_perfmon,cap_dac_read_search,cap_sys_ptrace,cap_ipc_lock+ep %s`. A container needs those capabilities, and that folder from its host.",
		refusal, plain.Quote(self))
}
