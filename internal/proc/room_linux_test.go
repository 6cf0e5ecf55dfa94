package proc

import (
	"os"
	"testing"
	"testing/fstest"

	"github.com/prometheus/procfs"
)

// The files are scripted, after the kernel's documents for both versions of control groups.
func TestTheTightestControlGroupCounts(t *testing.T) {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"slice/memory.max": "1000\n", "slice/memory.current": "900\n", "slice/memory.stat": "anon 600\nactive_file 100\ninactive_file 200\n",
		"slice/unit/memory.max": "max\n", "slice/unit/memory.current": "500\n",
		"slice/unit/pids.max": "64\n", "slice/unit/pids.current": "60\n",
		"memory/memory.limit_in_bytes": "800\n", "memory/memory.usage_in_bytes": "750\n", "memory/memory.stat": "total_inactive_file 20\n",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	root := t.TempDir()
	if err := os.CopyFS(root, files); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		group procfs.Cgroup
		files []limitFiles
		want  int64
	}{
		"a parent's limit":                  {procfs.Cgroup{Path: "/slice/unit"}, memoryFiles, 400},
		"tasks":                             {procfs.Cgroup{Path: "/slice/unit"}, taskFiles, 4},
		"no limit":                          {procfs.Cgroup{Path: "/other"}, memoryFiles, unlimited},
		"version 1, mounted in a container": {procfs.Cgroup{HierarchyID: 4, Controllers: []string{"memory"}, Path: "/docker/abc"}, memoryFiles, 70},
	} {
		if got := groupRoom(root, []procfs.Cgroup{c.group}, c.files); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
