package notify

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"leaktrace/internal/finding"
)

func TestAFailureSaysWhetherToTryAgainAndHoldsNoPartOfTheURL(t *testing.T) {
	for status, final := range map[int]bool{http.StatusFound: true, http.StatusNotFound: true, http.StatusTooManyRequests: false, http.StatusBadGateway: false, 0: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/SECRET", status) }))
		if status == 0 {
			server.Close()
		}
		webhook, _ := Parse(server.URL + "/SECRET")
		err := webhook.Post(t.Context(), Alert{})
		if err == nil || errors.Is(err, ErrRefused) != final || strings.Contains(err.Error(), "SECRET") || strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("status %d gave %v", status, err)
		}
		server.Close()
	}
}

func TestANameCannotActInAChat(t *testing.T) {
	f := finding.Finding{Verdict: finding.Leak, Resource: "handle", Type: "File", Process: "a`\n<!channel>", Outstanding: 9, Evidence: "grows"}
	const want = "LEAK on `web-1`: `9 File handles in a'\\x0a‹!channel› (pid 0)`\n`grows`\nThe trace is at `s3://leaks/t`."
	if got := NewAlert(f, "web-1", nil, Place{URL: "s3://leaks/t"}).Text; got != want {
		t.Errorf("got %q", got)
	}
}
