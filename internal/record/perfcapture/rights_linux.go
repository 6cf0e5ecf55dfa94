package perfcapture

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"leaktrace/internal/safe/plain"
)

// Explain says why system calls cannot be recorded, and what to grant.
func Explain(refusal error) string {
	if !errors.Is(refusal, fs.ErrPermission) {
		return refusal.Error() + "."
	}
	self, _ := os.Executable()
	return fmt.Sprintf("%v. %s", refusal, recipe(self, kernelSetting("perf_event_paranoid"), kernelSetting("cap_last_cap")))
}

func kernelSetting(name string) int {
	text, _ := os.ReadFile("/proc/sys/kernel/" + name) // one that cannot be read adds no advice
	n, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return n
}

func recipe(executable string, paranoia, lastCapability int) string {
	const capPerfmon, mostUpstreamParanoia = 38, 2
	if lastCapability != 0 && lastCapability < capPerfmon {
		return "Run leaktrace as root: before Linux 5.8 no lesser right is enough."
	}
	steps := fmt.Sprintf("`chgrp GROUP %s`, `chmod 750 %[1]s` and `setcap cap_perfmon,cap_dac_read_search,cap_sys_ptrace,cap_ipc_lock+ep %[1]s`", plain.Quote(executable))
	// Debian's and Ubuntu's kernels have higher levels, at which that capability is not enough.
	if paranoia > mostUpstreamParanoia {
		steps = fmt.Sprintf("`sysctl kernel.perf_event_paranoid=2` (it is %d), %s", paranoia, steps)
	}
	return "Run leaktrace as root. Or let a trusted group record, whose members can then read any file: as root, run " + steps +
		", and `mount -t tracefs none /sys/kernel/tracing` if nothing is mounted there. A container needs those capabilities, and that folder from its host."
}
