package scratch_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"leaktrace/internal/safe/scratch"
)

func TestSweepRemovesOnlyAbandonedFolders(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("TMP", temporary)
	inUse, err := scratch.Dir()
	if err != nil {
		t.Fatal(err)
	}
	defer scratch.Remove(inUse)
	for _, name := range []string{
		"leaktrace-scratch-killed/lock", "leaktrace-scratch-killed/files/a",
		"leaktrace-scratch-half-removed/files/a",
		"leaktrace-scratch-starting/lock",
		"unrelated/files/a",
	} {
		path := filepath.Join(temporary, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	scratch.Sweep()
	left, err := filepath.Glob(filepath.Join(temporary, "*"))
	want := []string{filepath.Dir(inUse), filepath.Join(temporary, "leaktrace-scratch-starting"), filepath.Join(temporary, "unrelated")}
	if err != nil || !slices.Equal(left, want) {
		t.Errorf("left %v (%v), want %v", left, err, want)
	}
}
