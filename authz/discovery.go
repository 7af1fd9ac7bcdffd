package authz

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/go-json-experiment/json"
)

const (
	discoveryPath     = "/.well-known/openid-configuration"
	discoveryInterval = time.Hour
)

// locator knows where an issuer's keys are. It is for one goroutine.
type locator struct {
	issuer     string // empty if url is configured
	url        string
	rediscover time.Time
}

// fetchKeys is the package's fetchKeys at the address that is current. While
// discovery fails the last address stays in use, so that a key can still be
// withdrawn.
func (l *locator) fetchKeys(ctx context.Context, client *http.Client) (keyfunc.Keyfunc, []byte, error) {
	if l.issuer != "" && !time.Now().Before(l.rediscover) {
		found, err := discover(ctx, client, l.issuer)
		if err == nil {
			l.url, l.rediscover = found, time.Now().Add(discoveryInterval)
		} else if l.url == "" {
			return nil, nil, fmt.Errorf("OpenID discovery: %w", err)
		}
	}
	keys, document, err := fetchKeys(ctx, client, l.url)
	if err != nil {
		l.rediscover = time.Time{} // they may have moved
	}
	return keys, document, err
}

// discover returns the jwks_uri in an issuer's OpenID configuration.
func discover(ctx context.Context, client *http.Client, issuer string) (string, error) {
	home, err := url.Parse(issuer)
	if err != nil {
		return "", withoutURL(err)
	}
	document, err := download(ctx, client, strings.TrimSuffix(issuer, "/")+discoveryPath)
	if err != nil {
		return "", err
	}
	var found struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if json.Unmarshal(document, &found) != nil {
		return "", errors.New("the answer is not an OpenID configuration")
	}
	if found.Issuer != issuer {
		return "", fmt.Errorf("the document is for the issuer %.256q, not %q", found.Issuer, issuer)
	}
	keys, err := url.Parse(found.Keys)
	if err != nil || keys.Host == "" || keys.User != nil {
		return "", errors.New("the document has no usable jwks_uri")
	}
	// The operator who wrote an http issuer accepted that for its host alone.
	plainAccepted := keys.Scheme == "http" && home.Scheme == "http" && strings.EqualFold(keys.Hostname(), home.Hostname())
	if keys.Scheme != "https" && !plainAccepted {
		return "", errors.New("the document's jwks_uri is not https")
	}
	return found.Keys, nil
}
