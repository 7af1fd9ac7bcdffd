package authz

import (
	"cmp"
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
	oauthMetadataPath = "/.well-known/oauth-authorization-server"
	discoveryInterval = time.Hour
)

// locator finds the URL of an issuer's keys. It is not safe for concurrent use.
type locator struct {
	issuer     string // empty if url is configured
	url        string
	rediscover time.Time
}

// fetchKeys fetches the issuer's keys, and repeats discovery when that is due. While
// discovery fails it goes on using the last URL, so that the issuer can still withdraw a key.
func (l *locator) fetchKeys(ctx context.Context, client *http.Client) (keyfunc.Keyfunc, []byte, error) {
	if l.issuer != "" && !time.Now().Before(l.rediscover) {
		found, err := discover(ctx, client, l.issuer)
		if err == nil {
			l.url, l.rediscover = found, time.Now().Add(discoveryInterval)
		} else if l.url == "" {
			return nil, nil, fmt.Errorf("discovery: %w", err)
		}
	}
	keys, document, err := fetchKeys(ctx, client, l.url)
	if err != nil {
		l.rediscover = time.Time{} // the keys may have moved, so discover again next time
	}
	return keys, document, err
}

// discover returns the jwks_uri in the first of an issuer's documents that has one. If none does,
// the error is about the first document that exists.
func discover(ctx context.Context, client *http.Client, issuer string) (string, error) {
	home, err := url.Parse(issuer)
	if err != nil {
		return "", withoutURL(err)
	}
	ctx, cancel := context.WithTimeout(ctx, jwksTimeout)
	defer cancel()
	var absent, unusable error
	for _, address := range metadataURLs(home) {
		document, err := download(ctx, client, address)
		if err != nil {
			absent = cmp.Or(absent, err)
			continue
		}
		keys, err := readMetadata(document, issuer, home)
		if err == nil {
			return keys, nil
		}
		unusable = cmp.Or(unusable, err)
	}
	return "", cmp.Or(unusable, absent)
}

// metadataURLs lists where an issuer may describe itself. OpenID Connect puts its well-known path
// after the issuer's path, and RFC 8414 puts its own before it. Some servers mix the two.
func metadataURLs(issuer *url.URL) []string {
	origin, path := issuer.Scheme+"://"+issuer.Host, strings.TrimSuffix(issuer.EscapedPath(), "/")
	urls := []string{origin + path + discoveryPath, origin + oauthMetadataPath + path}
	if path != "" {
		urls = append(urls, origin+discoveryPath+path, origin+path+oauthMetadataPath)
	}
	return urls
}

// readMetadata returns the jwks_uri of an issuer's document. home is the issuer, parsed.
func readMetadata(document []byte, issuer string, home *url.URL) (string, error) {
	var found struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if json.Unmarshal(document, &found) != nil {
		return "", errors.New("the answer is not an OpenID configuration or OAuth metadata")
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
