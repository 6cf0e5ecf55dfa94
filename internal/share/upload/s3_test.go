package upload

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

// sendToS3 uploads a trace to an empty bucket. refuse may answer a request in the store's place.
func sendToS3(t *testing.T, bucket string, refuse func(http.ResponseWriter, *http.Request) (status int, code string)) error {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, code := refuse(w, r)
		if status == 0 && r.Method != http.MethodPut {
			status = http.StatusNotFound
		}
		if status != 0 {
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
		}
	}))
	defer server.Close()
	_, err := Upload(t.Context(), newTrace(t), must(Parse("s3://"+bucket+"?endpoint="+server.URL)), Options{Retries: 2})
	return err
}

func TestS3RefusalsThatPass(t *testing.T) {
	var once sync.Once
	for name, refuse := range map[string]func(http.ResponseWriter, *http.Request) (int, string){
		"conflict": func(_ http.ResponseWriter, r *http.Request) (status int, code string) {
			if r.Method == http.MethodPut {
				once.Do(func() { status, code = http.StatusConflict, "ConditionalRequestConflict" })
			}
			return status, code
		},
		"skewed-clock": func(w http.ResponseWriter, r *http.Request) (int, string) {
			now := time.Now().Add(3 * time.Hour)
			w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
			if signed := must(time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))); now.Sub(signed) > 15*time.Minute {
				return http.StatusForbidden, "RequestTimeTooSkewed"
			}
			return 0, ""
		},
		"directory--usw2-az1--x-s3": func(_ http.ResponseWriter, r *http.Request) (int, string) {
			if r.Method == http.MethodPut && (r.Header.Get("Content-MD5") != "" || r.Header.Get("X-Amz-Checksum-Sha256") == "") {
				return http.StatusNotImplemented, "NotImplemented"
			}
			return 0, ""
		},
	} {
		if err := sendToS3(t, name, refuse); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestS3NamesTheBucketsRegion(t *testing.T) {
	wantError(t, sendToS3(t, "leaks", func(w http.ResponseWriter, _ *http.Request) (int, string) {
		w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
		return http.StatusBadRequest, "AuthorizationHeaderMalformed"
	}), "add region=eu-north-1")
}

func TestS3IsNotSentAFileThatItCannotTake(t *testing.T) {
	err := new(s3Bucket).put(t.Context(), "large", object{checksum: checksum{Size: 5<<30 + 1}})
	if wantError(t, err, "up to 5 GiB"); !lasting(err) {
		t.Error("it would be tried again")
	}
}

// This address is only worked out, never asked.
func TestConfiguredEndpointsCanBeIgnored(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL", "https://store.example")
	t.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")
	if got := must(openS3(t.Context(), must(Parse("s3://leaks?region=eu-west-1")).url)).address.Host; got != "leaks.s3.eu-west-1.amazonaws.com" {
		t.Errorf("got %s", got)
	}
}
