package upload

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"os"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

// googleBucket calls Cloud Storage's JSON API. Google's own client would double the executable.
type googleBucket struct {
	client       *http.Client
	server, name string
}

const defaultUniverse = "googleapis.com"

func openGoogle(ctx context.Context, u *url.URL) (*googleBucket, error) {
	// The keys only ever signed URLs, and every bucket but a zonal one answers without gRPC.
	options, err := optionsOf(u, []string{"access_id", "private_key_path", "universe_domain"}, []string{"anonymous", "grpc"})
	if err != nil {
		return nil, err
	}
	domain := cmp.Or(options.Get("universe_domain"), os.Getenv("GOOGLE_CLOUD_UNIVERSE_DOMAIN"), defaultUniverse)
	b := &googleBucket{http.DefaultClient, "https://storage." + domain, u.Host}
	if emulator := os.Getenv("STORAGE_EMULATOR_HOST"); emulator != "" {
		b.server = "http://" + strings.TrimPrefix(emulator, "http://")
	} else if !options.on("anonymous", false) && options.Get("access_id") != "-" {
		// The client keeps its context, to renew its tokens with.
		ctx := context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &http.Client{Timeout: silence})
		credentials, err := google.FindDefaultCredentials(ctx, "https://www.googleapis.com/auth/cloud-platform")
		if err != nil {
			return nil, fmt.Errorf("no credentials were found: set GOOGLE_APPLICATION_CREDENTIALS (%w)", err)
		}
		// A URL must not send the token to a host of its choice.
		if own, err := credentials.GetUniverseDomain(); domain != defaultUniverse && (err != nil || own != domain) {
			return nil, fmt.Errorf("the credentials are not for the universe %s, so they are not sent there", domain)
		}
		b.client = oauth2.NewClient(ctx, credentials.TokenSource)
		b.client.Timeout = 0
	}
	return b, nil
}

// googleObject is the API's description of an object.
type googleObject struct {
	Name        string            `json:"name"`
	Size        int64             `json:"size,string,omitempty"`
	ContentType string            `json:"contentType"`
	MD5         []byte            `json:"md5Hash"`
	Metadata    map[string]string `json:"metadata"`
}

func (b *googleBucket) do(request *http.Request) (io.ReadCloser, error) {
	response, err := b.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNoContent {
		return response.Body, nil
	}
	defer response.Body.Close()
	var answer struct{ Error struct{ Message string } }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer) // The status is enough.
	return nil, &refusal{status: response.StatusCode, code: answer.Error.Message}
}

func (b *googleBucket) fetch(ctx context.Context, path string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, b.server+path, nil)
	if err != nil {
		return nil, err
	}
	return b.do(request)
}

func (b *googleBucket) describe(ctx context.Context, path string, into any) error {
	body, err := b.fetch(ctx, "/storage/v1/b/"+b.name+path)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(io.LimitReader(body, maxAnswerBytes)).Decode(into)
}

func (b *googleBucket) stat(ctx context.Context, key string) (checksum, error) {
	var o googleObject
	err := b.describe(ctx, "/o/"+url.PathEscape(key), &o)
	return checksum{o.Size, o.Metadata[checksumKey]}, err
}

func (b *googleBucket) get(ctx context.Context, key string) (io.ReadCloser, error) {
	return b.fetch(ctx, "/"+b.name+"/"+url.PathEscape(key))
}

func (b *googleBucket) put(ctx context.Context, key string, o object) error {
	// The content streams between the two halves of this frame. Writes to a buffer cannot fail.
	var frame bytes.Buffer
	parts := multipart.NewWriter(&frame)
	description, _ := parts.CreatePart(textproto.MIMEHeader{"Content-Type": {"application/json"}})
	_ = json.NewEncoder(description).Encode(googleObject{Name: key, ContentType: o.contentType, MD5: o.md5, Metadata: map[string]string{checksumKey: o.SHA256}})
	_, _ = parts.CreatePart(textproto.MIMEHeader{"Content-Type": {o.contentType}})
	middle := frame.Len()
	_ = parts.Close()

	query := url.Values{"uploadType": {"multipart"}, "name": {key}}
	if o.onlyIfAbsent {
		query.Set("ifGenerationMatch", "0")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, b.server+"/upload/storage/v1/b/"+b.name+"/o?"+query.Encode(),
		io.MultiReader(bytes.NewReader(frame.Bytes()[:middle]), o.content, bytes.NewReader(frame.Bytes()[middle:])))
	if err != nil {
		return err
	}
	request.ContentLength = int64(frame.Len()) + o.Size
	request.Header.Set("Content-Type", "multipart/related; boundary="+parts.Boundary())
	body, err := b.do(request)
	if err != nil {
		return err
	}
	return body.Close()
}

func (b *googleBucket) list(ctx context.Context, prefix, page string) (listing, error) {
	var list struct {
		Prefixes      []string
		Items         []struct{ Name string }
		NextPageToken string
	}
	err := b.describe(ctx, "/o?"+url.Values{"prefix": {prefix}, "delimiter": {"/"}, "pageToken": {page}}.Encode(), &list)
	l := listing{folders: list.Prefixes, next: list.NextPageToken}
	for _, item := range list.Items {
		l.files = append(l.files, item.Name)
	}
	return l, err
}

func (b *googleBucket) remove(ctx context.Context, key string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodDelete, b.server+"/storage/v1/b/"+b.name+"/o/"+url.PathEscape(key), nil)
	if err != nil {
		return err
	}
	body, err := b.do(request)
	if err != nil {
		return err
	}
	return body.Close()
}
