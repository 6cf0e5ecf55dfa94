//go:build linux && amd64

package wine

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/testkit/winetest"
)

// slowly repeats a step of leaky's for about a minute.
func slowly(step ...string) []string { return slices.Repeat(append(step, "sleep", "200"), 300) }

// Wine gives the size of a handle table for its count, which only ever doubles. Threads it counts.
func TestTopRanksAGrowingProcessFirst(t *testing.T) {
	m := newMachine(t)
	m.start("leaky", slowly("idle", "60000")...)
	first := strings.Split(m.start("leaktrace", "top", "--duration", "8s").wait(0).output(), "\n")[1]
	if !strings.Contains(first, "leaky.exe") || !strings.Contains(first, " growing") {
		t.Errorf("the first row is %q", first)
	}
}

func TestWatchRecordsAtAThreshold(t *testing.T) {
	m := newMachine(t)
	m.start("leaky", slowly("work", "18")...)
	watch := m.start("leaktrace", "watch", "--name", "leaky", "-o", "traces", "--threshold", "handles=100", "--interval", "500ms", "--duration", "6s", "--symbols", winetest.DOSPath(root))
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
		if err := prefix.Run("wine", append([]string{"sc"}, arguments...)...); err != nil {
			t.Fatal(err)
		}
	}
	running := func() bool {
		commands, _ := filepath.Glob("/proc/*/cmdline")
		return slices.ContainsFunc(commands, func(path string) bool {
			command, _ := os.ReadFile(path)
			return strings.Contains(string(command), winetest.DOSPath(config))
		})
	}
	control("create", "leaktrace", "binPath=", winetest.DOSPath(program("leaktrace"))+" watch --config "+winetest.DOSPath(config))
	defer control("delete", "leaktrace")
	control("start", "leaktrace")
	eventually(t, "the ledger", func() bool { _, err := os.Stat(filepath.Join(m.dir, "traces", "watch.json")); return err == nil })
	if !running() {
		t.Fatal("the service has ended")
	}
	control("stop", "leaktrace")
	eventually(t, "the service's end", func() bool { return !running() })
	if err := prefix.Run("wine", "reg", "query", `HKLM\SYSTEM\CurrentControlSet\Services\EventLog\Application\leaktrace`, "/v", "EventMessageFile"); err != nil {
		t.Errorf("the source of its events is not registered: %v", err)
	}

	// Wine shows a file's mode as an access list, here one that lets everyone write.
	if err := errors.Join(os.Chmod(config, 0o666), os.RemoveAll(filepath.Join(m.dir, "traces"))); err != nil {
		t.Fatal(err)
	}
	_ = prefix.Run("wine", "sc", "start", "leaktrace") // it may have failed by the time that sc looks
	eventually(t, "the refusal", func() bool { return !running() })
	if _, err := os.Stat(filepath.Join(m.dir, "traces")); err == nil {
		t.Error("the service obeyed a config that anyone can change")
	}
}
