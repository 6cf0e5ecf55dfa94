package linux

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/testenv"
)

func freePort(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

var healthyFiles = map[string]string{
	"load.lua": `request = function() return wrk.format("GET", "/f" .. math.random(60) .. ".c", math.random(20) == 1 and {Connection = "close"} or {}) end`,
	"server.js": `require('http').createServer((q, r) => require('stream').pipeline(require('fs').createReadStream('.' + q.url), r, () => {}))
		.listen(process.argv[2], '127.0.0.1')`,
	"Makefile": "all: $(patsubst %.c,%.o,$(wildcard *.c))\n\tgcc -shared -o all.so $^\n",
}

// Each server has a rising number of clients, whose connections are still open when it is killed.
func TestHealthyProgramsHaveNoLeak(t *testing.T) {
	const (
		// The script's own $! is the only process that it signals.
		served = ` & until (: </dev/tcp/127.0.0.1/$PORT) 2>/dev/null; do kill -0 $! || exit; sleep .1; done; `
		web    = served + `for c in 10 40 80; do wrk -t1 -c$c -d1 -s load.lua http://127.0.0.1:$PORT/; done; kill $!; wait`
		nginx  = `echo "daemon off; user $(id -un) $(id -gn); worker_processes 2; pid pid; error_log stderr; events {}
			http { access_log off; open_file_cache max=40; server { listen 127.0.0.1:$PORT; root $PWD; } }" >nginx.conf; nginx -e stderr -p $PWD -c nginx.conf`
		redis = `for c in "50 -k 1" "20 -k 0" "200 -k 1"; do redis-benchmark -h 127.0.0.1 -p $PORT -q -n 4000 -t set -c $c; redis-cli -p $PORT bgsave; done; kill $!; wait`
		git   = `git init -q; for f in *.c; do git add $f; git -c user.name=a -c user.email=a@example.com commit -qm $f; done; git gc -q; git clone -q --no-local . copy; git fsck`
	)
	goServer := compile(t, "goserver", "go", "build", "-ldflags=-s -w", "testdata/goserver/main.go")
	testenv.Tool(t, "wrk")
	for tool, script := range map[string]string{
		"nginx":        nginx + web,
		"redis-server": "redis-server --bind 127.0.0.1 --port $PORT" + served + redis,
		"python3":      "python3 -m http.server -b 127.0.0.1 $PORT 2>/dev/null" + web,
		"node":         "node server.js $PORT" + web,
		"go":           `"$0" 127.0.0.1:$PORT` + web,
		"git":          git,
		// The linker keeps every input open until it exits.
		"make": "make -s -j8 CFLAGS=-fPIC",
	} {
		t.Run(tool, func(t *testing.T) {
			testenv.Tool(t, tool)
			cmd, trace := recordCommand(t, "--duration", "2m", "--", "bash", "-ec", script, goServer)
			cmd.Dir, cmd.Env = workFolder(t), append(os.Environ(), "PORT="+freePort(t))
			run(t, cmd)
			var opened int64
			for _, f := range report(t, trace, "--all").Findings {
				if opened += f.Opened; f.Verdict == finding.Leak || f.Verdict == finding.Undisposed {
					t.Errorf("%+v", f)
				}
			}
			if opened < 500 {
				t.Errorf("only %d opens were recorded", opened)
			}
		})
	}
}

func workFolder(t *testing.T) string {
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for name, text := range healthyFiles {
		write(name, text)
	}
	for i := 1; i <= 60; i++ {
		write(fmt.Sprintf("f%d.c", i), fmt.Sprintf("int f%d(void) { return 1; }\n", i))
	}
	return dir
}
