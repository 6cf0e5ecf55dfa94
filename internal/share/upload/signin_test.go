package upload

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
)

// These addresses are only worked out, never asked.
func TestS3Addresses(t *testing.T) {
	for url, want := range map[string]string{
		"s3://leaks?region=eu-west-1":                            "https://leaks.s3.eu-west-1.amazonaws.com",
		"s3://my.leaks?region=eu-west-1":                         "https://s3.eu-west-1.amazonaws.com/my.leaks",
		"s3://leaks?region=eu-west-1&use_path_style=true":        "https://s3.eu-west-1.amazonaws.com/leaks",
		"s3://leaks?region=cn-north-1":                           "https://leaks.s3.cn-north-1.amazonaws.com.cn",
		"s3://leaks?region=us-east-2&fips=true&dualstack=true":   "https://leaks.s3-fips.dualstack.us-east-2.amazonaws.com",
		"s3://leaks?region=us-east-2&accelerate=true":            "https://leaks.s3-accelerate.amazonaws.com",
		"s3://leaks--usw2-az1--x-s3?region=us-west-2":            "https://leaks--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com",
		"s3://leaks?endpoint=https://store.example:9000":         "https://store.example:9000/leaks",
		"s3://leaks?endpoint=https://s.example&use_path_style=0": "https://leaks.s.example",
	} {
		if got := must(openS3(t.Context(), must(Parse(url)).url)).address.String(); got != want {
			t.Errorf("%s is at %s, want %s", url, got, want)
		}
	}
}

// signInServer answers a POST with a grant, and refuses any other request unless its authorization holds proof.
func signInServer(t *testing.T, grant, proof string) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPost:
			fmt.Fprint(w, grant)
		case strings.Contains(r.Header.Get("Authorization"), proof):
			w.WriteHeader(http.StatusNotFound)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(s.Close)
	return s.URL
}

func TestS3AssumesTheRoleOfTheURL(t *testing.T) {
	server := signInServer(t, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>of-the-role</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
		<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`, "Credential=of-the-role/")
	t.Setenv("AWS_ENDPOINT_URL_STS", server)
	b := must(openS3(t.Context(), must(Parse("s3://leaks?role=arn:aws:iam::123456789012:role/sender&endpoint="+server)).url))
	if _, err := b.stat(t.Context(), "a"); !absent(err) {
		t.Error(err)
	}
}

func TestGoogleSignsInWithAServiceAccount(t *testing.T) {
	server, file := signInServer(t, `{"access_token": "granted", "token_type": "Bearer"}`, "Bearer granted"), filepath.Join(t.TempDir(), "key.json")
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(must(rsa.GenerateKey(rand.Reader, 2048))))})
	write(file, string(must(json.Marshal(map[string]string{"type": "service_account", "client_email": "a@b.example", "private_key": string(key), "token_uri": server}))))
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	t.Setenv("STORAGE_EMULATOR_HOST", "")
	_, err := openGoogle(t.Context(), must(Parse("gs://leaks?universe_domain=elsewhere.example")).url)
	wantError(t, err, "are not sent there")
	b := must(openGoogle(t.Context(), must(Parse("gs://leaks")).url))
	b.server = server
	if _, err := b.stat(t.Context(), "a"); !absent(err) {
		t.Error(err)
	}
}
