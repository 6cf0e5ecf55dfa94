package upload

import (
	"net/url"
	"path/filepath"
	"strings"
	"testing"
)

const portalURL = "https://acct.blob.core.windows.net/traces/team%20a/?sp=racwl&st=2026-01-01T00:00:00Z&se=2026-02-01T00:00:00Z" +
	"&spr=https&sv=2022-11-02&sr=c&sig=SECRET%2Bx%2Fy%3D"

var locations = map[string]string{
	`C:\traces`:                `C:\traces`,
	`C://traces`:               `C://traces`,
	`\\server\share\a b`:       `\\server\share\a b`,
	`traces?#%`:                `traces?#%`,
	portalURL:                  "https://acct.blob.core.windows.net/traces/team%20a",
	"S3://b/f/?token=SECRET":   "s3://b/f",
	"s3://b?endpoint=http://h": "s3://b?endpoint=http://h",

	"":                                    "the URL is empty",
	"ftp://h/SECRET":                      "ftp:// is not a kind of store",
	"s3://key:SECRET@b":                   "the URL holds a user name",
	"s3://b?endpoint=http://key:SECRET@h": "the URL holds a user name",
	"s3://key:SECRET/x@b":                 "the URL is malformed",
	"s3:///f":                             "the URL names no bucket",
	"sv=1&sig=SECRET":                     "a SAS token alone",
	"https://h/c?sp=racwl":                "an https URL must be an Azure SAS URL",
	"http://h/c?sig=SECRET":               "a SAS would cross the network",
	"https://h/?sv=1&sig=SECRET":          "the SAS URL names no container",
}

func TestParse(t *testing.T) {
	for text, want := range locations {
		at, err := Parse(text)
		if err == nil && at.String() != want || err != nil && (!strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "SECRET")) {
			t.Errorf("%s gave %s, %v; want %s", text, at, err, want)
		}
	}
}

func TestFileURLs(t *testing.T) {
	for _, c := range []struct {
		path    string
		windows bool
		want    string
	}{
		{"/srv/a%20b", false, "/srv/a b"}, {"localhost/srv", false, "/srv"}, {"/srv/100% #1?", false, "/srv/100% #1?"}, {"server/share", false, ""},
		{"/C:/a%20b", true, "C:/a b"}, {`C:\a`, true, `C:\a`}, {"server/share/a", true, "//server/share/a"}, {"//server/share", true, "//server/share"},
	} {
		if at, err := parseFileURL(c.path, c.windows); at.folder != filepath.FromSlash(c.want) || (err != nil) != (c.want == "") {
			t.Errorf("file://%s gave %s, %v; want %s", c.path, at, err, c.want)
		}
	}
}

func TestASASURLFromThePortalKeepsItsToken(t *testing.T) {
	containerURL, folder, err := splitSAS(must(Parse(portalURL)).child("id").url)
	base, token, _ := strings.Cut(containerURL, "?")
	if want := must(url.Parse(portalURL)).Query(); err != nil || base != "https://acct.blob.core.windows.net/traces" ||
		folder != "team a/id" || must(url.ParseQuery(token)).Encode() != want.Encode() {
		t.Errorf("got %s, %s, %v", containerURL, folder, err)
	}
}

func FuzzParse(f *testing.F) {
	for text := range locations {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := Parse(text); err == nil && at.url != nil && must(url.Parse(at.String())).Query().Has("sig") {
			t.Errorf("%s shows its signature", at)
		}
	})
}
