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

// locator finds the URL of an issuer's keys. It is not safe for concurrent use.
type locator struct {
	issuer     string // empty if url is configured
	url        string
	rediscover time.Time
}

// fetchKeys fetches the issuer's keys, and repeats OpenID discovery when that is due. While
// discovery fails it goes on using the last URL, so that the issuer can still withdraw a key.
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
		l.rediscover = time.Time{} // the keys may have moved, so discover again next time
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
	// An operator who configures an http:// issuer accepts plain HTTP for that host only.
	plainAccepted := keys.Scheme == "http" && home.Scheme == "http" && strings.EqualFold(keys.Hostname(), home.Hostname())
	if keys.Scheme != "https" && !plainAccepted {
		return "", errors.New("the document's jwks_uri is not https")
	}
	return found.Keys, nil
}
