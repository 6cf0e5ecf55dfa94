package perfcapture

import (
	"strings"
	"testing"
)

func TestTheRecipeFitsTheKernel(t *testing.T) {
	for _, c := range []struct {
		paranoia, lastCapability int
		has, lacks               string
	}{
		{2, 40, "`chmod 750 /bin/leaktrace` and `setcap cap_perfmon", "sysctl"},
		{4, 40, "kernel.perf_event_paranoid=2` (it is 4)", "5.8"},
		{2, 37, "before Linux 5.8", "setcap"},
	} {
		if got := recipe("/bin/leaktrace", c.paranoia, c.lastCapability); !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}
