package finding

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCoverageReadsAsSentences(t *testing.T) {
	threads, timers, objects := Check{What: "threads"}, Check{What: "timers", Resource: "timer"}, Check{What: "objects"}
	gap := func(c Check, reason, command string) Check {
		return Check{Resource: c.What, What: c.What, Reason: reason, Command: command}
	}
	for name, test := range map[string]struct {
		coverage []Coverage
		want     []string
	}{
		"one process": {
			[]Coverage{{Process: "a", PID: 1, NotChecked: []Check{gap(threads, "it lacks them", "x"), gap(objects, "that takes two", "y"), gap(timers, "it lacks them", "x")}}},
			[]string{
				"Nothing could be checked in a (pid 1).",
				"Not checked: threads and timers. It lacks them. To check, run `x`.",
				"Not checked: objects. That takes two. To check, run `y`.",
			},
		},
		"several": {
			[]Coverage{
				{Process: "a", PID: 1, Checked: []Check{timers, threads}, NotChecked: []Check{gap(objects, "it is too large", "x")}},
				{Process: "b", PID: 2, Checked: []Check{timers, threads}, NotChecked: []Check{gap(objects, "it ended", "y")}},
				{Process: "c", PID: 3, Checked: []Check{threads, objects}, NotChecked: []Check{gap(timers, "it lacks them", "")}},
			},
			[]string{
				"Checked in all 3 processes: threads.",
				"Checked in 2 of the 3 processes: timers. These checks apply only to .NET programs.",
				"Checked in c (pid 3): objects.",
				"Not checked in 2 of the 3 processes: objects. For a (pid 1), it is too large. To check a (pid 1), run `x`.",
				"Not checked in c (pid 3): timers. It lacks them.",
			},
		},
	} {
		if diff := cmp.Diff(test.want, CoverageLines(test.coverage...)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
