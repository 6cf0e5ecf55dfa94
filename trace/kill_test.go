package trace

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"leaktrace/internal/table"
)

const victimVariable = "LEAKTRACE_TEST_VICTIM"

// writeUntilKilled numbers rows in two tables, and prints each checkpoint once it is on disk.
// Its parts are tiny, so that kills also land while parts are being made.
func writeUntilKilled(dir string) {
	partBytes = 3000
	w, err := Create(dir, Manifest{})
	for n := int64(1); err == nil; n++ {
		w.Append(&table.HandleCount{Handles: n})
		checkpoint(w, strconv.FormatInt(n, 10), "provisional")
		fmt.Println(n)
	}
}

func TestKillsAtRandomMoments(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		dir := filepath.Join(t.TempDir(), "trace")
		victim := exec.Command(os.Args[0])
		victim.Env = append(os.Environ(), victimVariable+"="+dir)
		output, err := victim.StdoutPipe()
		must(t, err)
		must(t, victim.Start())
		lines, safe := bufio.NewScanner(output), 0
		for enough := 1 + random.IntN(8); lines.Scan(); {
			if safe++; safe == enough {
				checkWhole(t, open(t, dir), safe)
				time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)
				must(t, victim.Process.Kill())
			}
		}
		_ = victim.Wait()
		checkWhole(t, open(t, dir), safe)
	}
}

// checkWhole wants the same checkpoint in both tables, each row once, and none missing up to safe.
func checkWhole(t *testing.T, r *Reader, safe int) {
	t.Helper()
	want, rows := "", 0
	must(t, Scan(r, func(row *table.HandleCount) {
		rows++
		want += fmt.Sprint(row.Handles, " ")
		if row.Handles != int64(rows) {
			t.Errorf("row %d is %d", rows, row.Handles)
		}
	}))
	if got := marks(t, r); got != want+"provisional" || rows < safe || r.Manifest().Complete {
		t.Errorf("marks %q beside counts %q, after %d checkpoints", got, want, safe)
	}
}
