package linux

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"leaktrace/internal/monitor/notify"
)

// startWebhook fails the first post, and keeps the bodies of the rest.
func startWebhook(t *testing.T) (url string, posted *transcript) {
	var posts atomic.Int32
	posted = new(transcript)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if posts.Add(1) == 1 {
			http.Error(w, r.URL.String(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.Copy(posted, r.Body)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/hooks/SECRET", posted
}

func scrape(t *testing.T, log *transcript) string {
	response, err := http.Get(regexp.MustCompile(`http://127\.0\.0\.1:\d+/metrics`).FindString(log.String()))
	must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	must(t, err)
	return string(metrics)
}

func TestWatchTakesALeakToAWebhook(t *testing.T) {
	t.Parallel()
	program, name := turns(t)
	store := t.TempDir()
	webhook, posted := startWebhook(t)
	start(t, exec.Command(program, "/", forever))
	watch, log := startWatch(t, "--name", name, "-o", t.TempDir(), "--threshold", "handles=100", "--no-growth", "--interval", "100ms", "--duration", "6s",
		"--upload", store, "--notify", webhook, "--redact", "--label", "service=orders", "--metrics", "0", "--log-format", "json")
	log.await(t, `"msg":"notified"`, 1)
	metrics := scrape(t, log)
	stopWatch(t, watch)

	var alert notify.Alert
	must(t, json.Unmarshal([]byte(posted.String()), &alert))
	found := only(t, alert.URL)
	if alert.ID != found.ID || alert.Line != found.Stack[0].Line || alert.PerHour <= 0 || alert.SecondsToLimit == nil || alert.Labels["service"] != "orders" ||
		!strings.HasPrefix(alert.Host, "~") || !strings.Contains(alert.Text, "(turns.c:") {
		t.Errorf("the webhook got %s", posted)
	}
	page, err := os.ReadFile(filepath.Join(alert.URL, "report.html"))
	must(t, err)
	if sent := posted.String() + string(page) + metrics; strings.Contains(sent, "testdata") || strings.Contains(sent+log.String(), "SECRET") {
		t.Errorf("a path left the machine, or the webhook's URL is in the log:\n%s", log)
	}
	for line := range strings.Lines(log.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the log has the line %q", line)
		}
	}
	for _, want := range []string{
		`leaktrace_count\{name="` + name + `",pid="\d+",counter="handles"\} \d{3,}`, `leaktrace_growing\{.*"handles"\} [01]`,
		`leaktrace_finding_outstanding\{.*id="` + found.ID + `",verdict="leak".*\} \d+`, `leaktrace_failures_total 1`, `leaktrace_recordings_total 1`,
	} {
		if !regexp.MustCompile(`(?m)^` + want + `$`).MatchString(metrics) {
			t.Errorf("nothing matches %s in:\n%s", want, metrics)
		}
	}
}
