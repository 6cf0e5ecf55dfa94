package linux

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/testenv"
)

const turnsSource, forever = "testdata/turns.c", "100000"

// turns builds the program under a name that no other process has.
func turns(t testing.TB) (program, name string) {
	name = "turns" + rand.Text()[:8]
	return compileC(t, name, turnsSource), name
}

// transcript is the output of a running program.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) await(t testing.TB, text string, times int) {
	t.Helper()
	for began := time.Now(); strings.Count(s.String(), text) < times; time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > 2*time.Minute {
			t.Fatalf("gave up waiting for %d × %q in:\n%q", times, text, s)
		}
	}
}

func startWatch(t testing.TB, args ...string) (*exec.Cmd, *transcript) {
	t.Helper()
	cmd, log := exec.Command(leaktrace, append([]string{"watch"}, args...)...), new(transcript)
	cmd.Stderr, cmd.Env = log, append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE="+os.DevNull, "XDG_CONFIG_HOME="+t.TempDir())
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd, log
}

func stopWatch(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	must(t, cmd.Wait())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tracesIn(t *testing.T, dir string) (traces []string) {
	manifests, err := filepath.Glob(filepath.Join(dir, "*", "manifest.json"))
	must(t, err)
	for _, manifest := range manifests {
		traces = append(traces, filepath.Dir(manifest))
	}
	return traces
}

// startStore serves as much of S3 as an upload needs, into a folder.
func startStore(t *testing.T, dir string, down *atomic.Bool) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		file := filepath.Join(dir, path.Clean(strings.TrimPrefix(r.URL.Path, "/leaks")))
		data, err := io.ReadAll(r.Body)
		switch {
		case down.Load() || err != nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.Method != http.MethodPut:
			http.ServeFile(w, r, file)
		case os.MkdirAll(filepath.Dir(file), 0o700) != nil || os.WriteFile(file, data, 0o600) != nil:
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(server.Close)
	return "s3://leaks?anonymous=true&region=local&endpoint=" + server.URL
}

func TestWatchCatchesAProgramThatStartsToLeak(t *testing.T) {
	testenv.Long(t)
	program, name := turns(t)
	dir, store := t.TempDir(), t.TempDir()
	var down atomic.Bool
	down.Store(true)
	config := "name: " + name + "\noutput: traces\ninterval: 100ms\nredact: true\nupload: " + startStore(t, store, &down) + "\n"
	must(t, os.WriteFile(filepath.Join(dir, "watch.yaml"), []byte(config), 0o600))
	watch, log := startWatch(t, "--config", filepath.Join(dir, "watch.yaml"))

	// The first instance is healthy for long enough to be judged, and ends. So is its successor, at first.
	run(t, exec.Command(program, filepath.Join(dir, "leak"), "1200"))
	start(t, exec.Command(program, filepath.Join(dir, "leak"), forever))
	log.await(t, "msg=found", 2)
	if time.Sleep(3 * time.Second); strings.Contains(log.String(), "msg=recording") {
		t.Fatalf("a healthy program was recorded:\n%s", log)
	}
	must(t, os.WriteFile(filepath.Join(dir, "leak"), nil, 0o600))
	for _, step := range []string{"handles growing", "the verdict is clear", "the upload failed"} {
		log.await(t, step, 1)
	}
	down.Store(false)
	log.await(t, "msg=uploaded", 1)
	stopWatch(t, watch)

	local, sent := tracesIn(t, filepath.Join(dir, "traces")), tracesIn(t, store)
	if len(local) != 1 || len(sent) != 1 {
		t.Fatalf("the cool-down allows one trace, and there are %v, and in the store %v", local, sent)
	}
	checkLine(t, only(t, sent[0]), finding.Leak, turnsSource, "LEAK")
	text, err := os.ReadFile(local[0] + ".txt")
	if host := report(t, sent[0]).Trace.Host; err != nil || !strings.Contains(string(text), "(turns.c:") || !strings.HasPrefix(host, "~") {
		t.Errorf("the copy's host is %q, and the report %s, %v", host, text, err)
	}
}

func TestWatchPicksUpAfterItsCrashAndFinishesOnAStop(t *testing.T) {
	testenv.Long(t)
	program, name := turns(t)
	dir, store := t.TempDir(), t.TempDir()
	start(t, exec.Command(program, "/", forever))
	args := []string{"--name", name, "-o", dir, "--threshold", "handles=100", "--no-growth", "--interval", "2s", "--upload", store}
	watch, log := startWatch(t, args...)
	log.await(t, "past the threshold of 100", 1)
	time.Sleep(5 * time.Second)
	_, _ = watch.Process.Kill(), watch.Wait()

	watch, log = startWatch(t, args...)
	log.await(t, "msg=uploaded", 1)
	stopWatch(t, watch)
	crashed := tracesIn(t, store)[0]
	if strings.Contains(log.String(), "msg=recording") || report(t, crashed).Trace.Complete {
		t.Errorf("it forgot the cool-down, or the crash:\n%s", log)
	}
	checkLine(t, only(t, crashed), finding.Leak, turnsSource, "LEAK")

	watch, log = startWatch(t, append(args, "--cooldown", "0s")...)
	log.await(t, "msg=recording", 1)
	time.Sleep(2 * time.Second)
	stopWatch(t, watch)
	if stopped := tracesIn(t, dir)[1]; !report(t, stopped).Trace.Complete || !strings.Contains(log.String(), "findings=1") {
		t.Errorf("the stop did not finish the trace:\n%s", log)
	}
}

// startHolder runs a process that holds some 200 descriptors, and opens no more.
func startHolder(t *testing.T) (name string) {
	name = "hold" + rand.Text()[:8]
	program := filepath.Join(t.TempDir(), name)
	run(t, exec.Command("cp", testenv.Tool(t, "bash"), program))
	start(t, exec.Command(program, "-c", `for i in $(seq 10 210); do eval "exec $i</dev/null"; done; echo; kill -STOP $$`))
	return name
}

func TestWatchTurnsFromAnIdleProcessToOneThatWaits(t *testing.T) {
	t.Parallel()
	program, name := turns(t)
	_, log := startWatch(t, "--name", startHolder(t)+", "+name, "-o", t.TempDir(), "--threshold", "handles=100", "--threshold", "gdi=5", "--no-growth", "--interval", "50ms")
	log.await(t, "msg=recording", 1)
	log.await(t, "a threshold cannot be checked", 1)
	start(t, exec.Command(program, "/", forever))
	log.await(t, "msg=recording name="+name, 1)
}

func TestWatchRestsOnlyBrieflyAfterARecordingThatShowedNothing(t *testing.T) {
	t.Parallel()
	program, _ := turns(t)
	name := startHolder(t)
	_, log := startWatch(t, "--name", name, "-o", t.TempDir(), "--threshold", "handles=100", "--no-growth", "--interval", "50ms", "--duration", "1s")
	log.await(t, "findings=0", 1)
	namesake := filepath.Join(t.TempDir(), name)
	must(t, os.Rename(program, namesake))
	start(t, exec.Command(namesake, "/", forever))
	log.await(t, "msg=recording", 2)
}

// The unit does not restart after status 2, which is also what Go gives a crash.
func TestACrashOfWatchIsNotTakenForAMistakeInItsConfig(t *testing.T) {
	t.Parallel()
	cmd, log := exec.Command("sh", "-c", `ulimit -c 0; exec "$0" watch --name absent -o "$1"`, leaktrace, t.TempDir()), new(transcript)
	cmd.Stderr = log
	must(t, cmd.Start())
	log.await(t, "msg=watching", 1)
	_, _ = cmd.Process.Signal(syscall.SIGABRT), cmd.Wait()
	if !cmd.ProcessState.Sys().(syscall.WaitStatus).Signaled() {
		t.Errorf("it ended with %v", cmd.ProcessState)
	}
}

func TestRootObeysNoConfigThatAnyoneCanChange(t *testing.T) {
	testenv.NeedRoot(t)
	config := filepath.Join(t.TempDir(), "watch.yaml")
	must(t, os.WriteFile(config, []byte("name: absent\nno-growth: true\n"), 0o600))
	must(t, os.Chmod(config, 0o666))
	if r := testenv.Run(t, exec.Command(leaktrace, "watch", "--config", config)); r.Status != 2 || !strings.Contains(r.Stderr, "any user can change") {
		t.Errorf("%+v", r)
	}
}
