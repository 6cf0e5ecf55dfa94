//go:build linux && amd64

package wine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// leakSlowly leaks for about a minute.
func leakSlowly() []string { return slices.Repeat([]string{"work", "9", "sleep", "100"}, 600) }

func TestTopRanksAGrowingProcessFirst(t *testing.T) {
	m := newMachine(t)
	m.start("leaky", leakSlowly()...)
	m.start("leaktrace", "top", "--duration", "8s").wait(0).await(`USER.*\n *\d+ leaky\S* +handles growing`)
}

func TestWatchRecordsAtAThreshold(t *testing.T) {
	m := newMachine(t)
	m.start("leaky", leakSlowly()...)
	watch := m.start("leaktrace", "watch", "--name", "leaky", "-o", "traces", "--threshold", "handles=100", "--interval", "500ms", "--duration", "6s", "--symbols", dosPath(root))
	watch.await("msg=reported")
	m.pressCtrlC()
	watch.wait(0).expect("past the threshold", "leak_event")
	m.expectNoSession()
}

func TestWatchRunsAsAService(t *testing.T) {
	m := newMachine(t)
	config := filepath.Join(m.dir, "watch.yaml")
	if err := os.WriteFile(config, []byte("name: absent\r\noutput: traces\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	control := func(arguments ...string) {
		if err := runTool("wine", append([]string{"sc"}, arguments...)...); err != nil {
			t.Fatal(err)
		}
	}
	running := func() bool {
		output, _ := inPrefix("wine", "tasklist").Output()
		return strings.Contains(string(output), "leaktrace")
	}
	control("create", "leaktrace", "binPath=", dosPath(program("leaktrace"))+" watch --config "+dosPath(config))
	defer control("delete", "leaktrace")
	control("start", "leaktrace")
	eventually(t, "the ledger", func() bool { _, err := os.Stat(filepath.Join(m.dir, "traces", "watch.json")); return err == nil })
	if !running() {
		t.Fatal("the service has ended")
	}
	control("stop", "leaktrace")
	eventually(t, "the service's end", func() bool { return !running() })
}
