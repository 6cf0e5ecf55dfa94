package upload

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"golang.org/x/oauth2"
)

// refusal is a store's own answer to a request that it did not carry out.
type refusal struct {
	status int
	code   string
	// region is where S3 says that the bucket is, if that is not where it was asked for.
	region string
}

// maxAnswerBytes bounds a listing's page, or the explanation of a refusal.
const maxAnswerBytes = 16 << 20

func (r *refusal) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the store answered %d %s", r.status, r.code))
}

// refusalIn gives a status of 0 if the store did not answer.
func refusalIn(err error) (status int, code string) {
	if e, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return e.StatusCode, e.ErrorCode
	}
	if e, ok := errors.AsType[*refusal](err); ok {
		return e.status, e.code
	}
	return 0, ""
}

func absent(err error) bool {
	status, _ := refusalIn(err)
	return status == http.StatusNotFound || errors.Is(err, fs.ErrNotExist)
}

// taken is true if a write failed because the object exists. Credentials that may only create are denied instead.
func taken(err error) bool {
	status, code := refusalIn(err)
	mayOnlyCreate := code == "UnauthorizedBlobOverwrite" || strings.Contains(code, "storage.objects.delete")
	return status == http.StatusPreconditionFailed || code == "BlobAlreadyExists" || mayOnlyCreate || errors.Is(err, fs.ErrExist)
}

func denied(err error) bool {
	status, _ := refusalIn(err)
	return status == http.StatusForbidden || status == http.StatusUnauthorized || errors.Is(err, fs.ErrPermission)
}

const clockSkewed = "RequestTimeTooSkewed"

// passingCodes are S3's refusals that the next try may not get.
var passingCodes = []string{"RequestTimeout", "BadDigest", "ConditionalRequestConflict", clockSkewed}

var errTooLarge = errors.New("S3 takes files of up to 5 GiB")

// unanswered is true if the store may have carried out the request all the same.
func unanswered(err error) bool {
	status, _ := refusalIn(err)
	return err != nil && !lasting(err) && slices.Contains([]int{0, http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout}, status)
}

// lasting is true for an error that trying again would only repeat.
func lasting(err error) bool {
	status, code := refusalIn(err)
	if status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || slices.Contains(passingCodes, code) {
		return false
	}
	if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok && e.Response != nil {
		status = e.Response.StatusCode
	}
	return status == http.StatusNotImplemented || taken(err) || status >= 300 && status < 500 || absent(err) || denied(err) ||
		errors.Is(err, errMismatch) || errors.Is(err, errTooLarge) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EROFS)
}

// describe puts an SDK's error in one line, without credentials. Every such error leaves the package through here.
func (l Location) describe(err error) string {
	text := err.Error()
	if status, code := refusalIn(err); status != 0 {
		text = (&refusal{status: status, code: code}).Error()
		switch e, _ := errors.AsType[*refusal](err); {
		case e != nil && e.region != "":
			text += fmt.Sprintf(": the bucket is in %s, so add region=%[1]s to the URL", e.region)
		case code == clockSkewed:
			text += ": check this machine's clock"
		case denied(err):
			text += ": check that the credentials are right, have not expired and allow this"
		case absent(err):
			text += ": check the URL, and that its bucket or container exists"
		case status == http.StatusMovedPermanently || code == "AuthorizationHeaderMalformed":
			text += ": check the region"
		}
	} else if e, ok := errors.AsType[*net.OpError](err); ok && !strings.Contains(text, "credential") {
		text = e.Error()
	}
	return l.scrub(strings.Join(strings.Fields(text), " "))
}

var (
	signature = regexp.MustCompile(`(^|[?&])sig=`)
	urlQuery  = regexp.MustCompile(`\?[^\s"=]*=[^\s"]*`)
	// secretVariables may be quoted by an SDK that cannot parse them, or by a server.
	secretVariables = []string{
		"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_CLIENT_SECRET", "AZURE_STORAGE_KEY",
		"AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGEBLOB_CONNECTIONSTRING",
	}
)

// shortestSecret keeps a placeholder, such as a key of "x", from blanking every x in a message.
const shortestSecret = 8

func (l Location) scrub(text string) string {
	var secrets []string
	for _, name := range secretVariables {
		secrets = append(secrets, os.Getenv(name))
	}
	if l.url != nil {
		secrets = append(secrets, l.url.Query()["sig"]...)
	}
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = strings.NewReplacer(secret, "...", url.QueryEscape(secret), "...").Replace(text)
		}
	}
	return urlQuery.ReplaceAllString(text, "?...")
}
