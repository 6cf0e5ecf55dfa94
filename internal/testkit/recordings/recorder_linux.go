package recordings

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"leaktrace/internal/testkit/testenv"
	"leaktrace/internal/testkit/winetest"
	"leaktrace/trace"
)

// AtOnce is how many recordings share the machine. Most of the programs sleep more than they work.
const AtOnce = 3

// patience ends a recording that hangs.
const patience = 5 * time.Minute

// Recorder records cases live, with a leaktrace built from this checkout. It is safe for concurrent use.
type Recorder struct {
	dir               string
	linuxExe, wineExe func() (string, error)
	// machine is shared by ordinary cases, and held alone by the others.
	machine sync.RWMutex
	// prefixes is a pool with one entry for each concurrent recording. An entry is nil until a recording under Wine first takes it.
	prefixes chan *winetest.Prefix
}

// NewRecorder makes a folder to work in. Close removes it.
func NewRecorder() (*Recorder, error) {
	dir, err := os.MkdirTemp("", "corpus-")
	if err != nil {
		return nil, err
	}
	r := &Recorder{dir: dir, prefixes: make(chan *winetest.Prefix, AtOnce)}
	r.linuxExe = sync.OnceValues(func() (string, error) { return testenv.Build(filepath.Join(dir, "linux")) })
	r.wineExe = sync.OnceValues(func() (string, error) { return testenv.Build(filepath.Join(dir, "wine"), "GOOS=windows") })
	for range AtOnce {
		r.prefixes <- nil
	}
	// Some programs run as another user.
	return r, os.Chmod(dir, 0o755)
}

// Close waits for the recordings that are running.
func (r *Recorder) Close() error {
	for range AtOnce {
		if prefix := <-r.prefixes; prefix != nil {
			prefix.Stop()
		}
	}
	return os.RemoveAll(r.dir)
}

// Record records a case, and writes it to archive in the stored form.
func (r *Recorder) Record(c Case, archive string) error {
	work, err := os.MkdirTemp(r.dir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := os.Chmod(work, 0o777); err != nil {
		return err
	}
	if c.Run.Alone || c.Variant == Busy {
		r.machine.Lock()
		defer r.machine.Unlock()
	} else {
		r.machine.RLock()
		defer r.machine.RUnlock()
	}
	record := r.recordOnLinux
	if c.System == Wine {
		record = r.recordUnderWine
	}
	if err := record(c, work); err != nil {
		return err
	}
	scrubber, err := newScrubber(work)
	if err != nil {
		return err
	}
	return store(traceIn(work), archive, scrubber)
}

func traceIn(work string) string { return filepath.Join(work, "trace") }

// recordFlags are all of `leaktrace record` but its target.
func (c Case) recordFlags() []string {
	flags := []string{"record", "-o", "trace"}
	if c.Variant == EventPipe {
		flags = append(flags, "--via", "eventpipe")
	}
	if c.Way == Attach && c.isDotnet() {
		flags = append(flags, "--snapshot-every", "2s")
	}
	return flags
}

// headStart is how long a program has run when the attach comes.
func (c Case) headStart() time.Duration {
	if c.isDotnet() {
		return time.Second
	}
	return 300 * time.Millisecond
}

// overload starts the busy loops of a case that has them, and returns the function that ends them.
func (c Case) overload() (stop func(), err error) {
	const loops = 4
	var running []*exec.Cmd
	stop = func() {
		for _, loop := range running {
			end(loop)
		}
	}
	for c.Variant == Busy && len(running) < loops {
		loop := exec.Command("sh", "-c", "while :; do :; done")
		if err := loop.Start(); err != nil {
			return stop, err
		}
		running = append(running, loop)
	}
	return stop, nil
}

func end(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may have exited
	_ = cmd.Wait()
}

// runRecorder runs `leaktrace record` in work. That a command fails is a result only if it has a memory limit to run into.
func (c Case) runRecorder(cmd *exec.Cmd, work string) error {
	log, err := os.Create(filepath.Join(work, "record.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = work, log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); err != nil && (c.Run.Under == nil || !trace.Exists(traceIn(work))) {
		output, readErr := os.ReadFile(log.Name())
		return fmt.Errorf("%v: %w\n%s", cmd, errors.Join(err, readErr), output)
	}
	return nil
}
