package upload

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go/encoding/httpbinding"
)

// s3Bucket makes S3's five requests with the SDK's credentials and signer.
// The SDK's client would link its hundred other operations too.
type s3Bucket struct {
	client  aws.HTTPClient
	address url.URL
	// credentials is nil for anonymous access.
	credentials               aws.CredentialsProvider
	service, region           string
	encryption, encryptionKey string
	// directory is true of a directory bucket, which refuses MD5 sums.
	directory bool
	// skew is how many nanoseconds the store's clock is ahead of this machine's.
	skew atomic.Int64
}

var defaultS3Client = awshttp.NewBuildableClient()

func (b *s3Bucket) do(ctx context.Context, method, key string, query url.Values, header http.Header, o object) (*http.Response, error) {
	address := b.address
	address.Path = strings.TrimSuffix(address.Path, "/") + "/" + key
	address.RawPath, address.RawQuery = httpbinding.EscapePath(address.Path, false), strings.ReplaceAll(query.Encode(), "+", "%20")
	request, err := http.NewRequestWithContext(ctx, method, address.String(), nil)
	if err != nil {
		return nil, err
	}
	if request.Header = header; o.Size > 0 {
		request.Body, request.ContentLength = io.NopCloser(o.content), o.Size
	}
	if err := b.sign(request, cmp.Or(o.SHA256, fmt.Sprintf("%x", sha256.Sum256(nil)))); err != nil {
		return nil, err
	}
	response, err := cmp.Or[aws.HTTPClient](b.client, defaultS3Client).Do(request)
	if err != nil || response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNoContent {
		return response, err
	}
	defer response.Body.Close()
	return nil, b.refusalOf(response)
}

// refusalOf also learns the store's time from a refusal that is due to this machine's clock.
func (b *s3Bucket) refusalOf(response *http.Response) *refusal {
	const tolerableSkew = 15 * time.Minute
	var answer struct{ Code, Region string }
	_ = xml.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer) // The answer to a HEAD has no body.
	r := &refusal{status: response.StatusCode, code: answer.Code}
	if region := cmp.Or(response.Header.Get("X-Amz-Bucket-Region"), answer.Region); region != b.region {
		r.region = region
	}
	if now, err := http.ParseTime(response.Header.Get("Date")); err == nil && r.status == http.StatusForbidden {
		if r.code == clockSkewed || r.code == "" && now.Sub(b.now()).Abs() > tolerableSkew {
			r.code = clockSkewed
			b.skew.Store(int64(time.Until(now)))
		}
	}
	return r
}

func (b *s3Bucket) now() time.Time { return time.Now().Add(time.Duration(b.skew.Load())) }

func (b *s3Bucket) sign(request *http.Request, contentSHA256 string) error {
	if b.credentials == nil {
		return nil
	}
	credentials, err := b.credentials.Retrieve(request.Context())
	if err != nil {
		return err
	}
	request.Header.Set("X-Amz-Content-Sha256", contentSHA256)
	// S3 alone wants the path signed as it is sent.
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	return signer.SignHTTP(request.Context(), credentials, request, contentSHA256, b.service, b.region, b.now())
}

func (b *s3Bucket) stat(ctx context.Context, key string) (checksum, error) {
	response, err := b.do(ctx, http.MethodHead, key, nil, http.Header{}, object{})
	if err != nil {
		return checksum{}, err
	}
	return checksum{response.ContentLength, response.Header.Get("X-Amz-Meta-" + checksumKey)}, response.Body.Close()
}

func (b *s3Bucket) get(ctx context.Context, key string) (io.ReadCloser, error) {
	response, err := b.do(ctx, http.MethodGet, key, nil, http.Header{}, object{})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func (b *s3Bucket) put(ctx context.Context, key string, o object) error {
	if o.Size > 5<<30 {
		return errTooLarge
	}
	sumName, sum := "Content-MD5", o.md5
	if b.directory {
		sumName = "X-Amz-Checksum-Sha256"
		sum, _ = hex.DecodeString(o.SHA256) // this package wrote it
	}
	header := http.Header{}
	for name, value := range map[string]string{
		"Content-Type": o.contentType, sumName: base64.StdEncoding.EncodeToString(sum), "X-Amz-Meta-" + checksumKey: o.SHA256,
		"X-Amz-Server-Side-Encryption": b.encryption, "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id": b.encryptionKey,
	} {
		if value != "" {
			header.Set(name, value)
		}
	}
	if o.onlyIfAbsent {
		header.Set("If-None-Match", "*")
	}
	response, err := b.do(ctx, http.MethodPut, key, nil, header, o)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (b *s3Bucket) list(ctx context.Context, prefix, page string) (listing, error) {
	query := url.Values{"list-type": {"2"}, "prefix": {prefix}, "delimiter": {"/"}}
	if page != "" {
		query.Set("continuation-token", page)
	}
	response, err := b.do(ctx, http.MethodGet, "", query, http.Header{}, object{})
	if err != nil {
		return listing{}, err
	}
	defer response.Body.Close()
	var list struct {
		Prefixes              []string `xml:"CommonPrefixes>Prefix"`
		Keys                  []string `xml:"Contents>Key"`
		NextContinuationToken string
	}
	err = xml.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&list)
	return listing{list.Prefixes, list.Keys, list.NextContinuationToken}, err
}

func (b *s3Bucket) remove(ctx context.Context, key string) error {
	response, err := b.do(ctx, http.MethodDelete, key, nil, http.Header{}, object{})
	if err != nil {
		return err
	}
	return response.Body.Close()
}
