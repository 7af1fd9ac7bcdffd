package authz

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

const (
	maxVerdict     = 64 << 10
	authorityConns = 256
)

// authority is an outside server that is asked about calls as they come.
type authority struct {
	url    string
	header http.Header
	client *http.Client
}

// newAuthority follows no redirect, which would take the question and the
// gateway's credentials elsewhere. The timeout covers the wait for a connection.
func newAuthority(address string, header http.Header, trust *tls.Config, timeout time.Duration) *authority {
	header.Set("Accept", "application/json")
	// This is not sent. It lets the transport ask again when a kept connection
	// turns out to be closed, which is harmless for a question.
	header["Idempotency-Key"] = nil
	return &authority{url: address, header: header, client: &http.Client{
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			TLSClientConfig:        trust.Clone(),
			TLSHandshakeTimeout:    timeout,
			DialContext:            (&net.Dialer{Timeout: timeout}).DialContext,
			MaxConnsPerHost:        authorityConns,
			MaxIdleConnsPerHost:    authorityConns,
			IdleConnTimeout:        30 * time.Second,
			MaxResponseHeaderBytes: 64 << 10,
		},
	}}
}

// ask posts a question and returns the body of a 200.
func (a *authority) ask(ctx context.Context, question []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url, bytes.NewReader(question))
	if err != nil {
		return nil, withoutURL(err)
	}
	req.Header = a.header.Clone()
	return exchange(a.client, req, maxVerdict)
}

func (a *authority) close() { a.client.CloseIdleConnections() }

// exchange returns the body of a 200 of at most limit bytes.
func exchange(client *http.Client, req *http.Request, limit int) ([]byte, error) {
	resp, err := client.Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered with status %d", resp.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, int64(limit)+1))
	if len(body) > limit {
		return nil, fmt.Errorf("it answered with more than %d bytes", limit)
	}
	return body, err
}

// withoutURL drops the URL from an error, since it may hold a secret.
func withoutURL(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	return err
}
