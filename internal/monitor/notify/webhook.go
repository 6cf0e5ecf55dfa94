package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"
)

// Webhook is a URL that is itself a secret, so no error here holds any part of it.
type Webhook struct{ url string }

// ErrRefused marks an answer that another try would only repeat.
var ErrRefused = errors.New("the webhook refused it")

// A redirect would turn the POST into a GET, and pass the URL on as its Referer.
var client = &http.Client{Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// Parse checks a URL, and does not connect.
func Parse(text string) (*Webhook, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" {
		return nil, errors.New("the webhook's URL is malformed: give all of it, from https:// on")
	}
	return &Webhook{u.String()}, nil
}

// Post makes one try.
func (w *Webhook) Post(ctx context.Context, a Alert) error {
	body, err := json.Marshal(a)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return causeOf(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return causeOf(err)
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status < http.StatusMultipleChoices:
		return nil
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return fmt.Errorf("the webhook answered with status %d", status)
	default:
		return fmt.Errorf("%w, with status %d", ErrRefused, status)
	}
}

// causeOf words a failure afresh, since the library's words name the URL or its host.
func causeOf(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("the webhook cannot be reached: %w", errno)
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the webhook's host name was not found")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("the webhook's certificate is not trusted")
	}
	return errors.New("the webhook did not answer")
}
