package httpio

import (
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/route"
)

// The fields of a presigned URL, in Signature Version 4 and in the older Version 2.
const (
	presignedV4 = "X-Amz-Algorithm&X-Amz-Content-Sha256&X-Amz-Credential&X-Amz-Date&X-Amz-Expires&X-Amz-Region-Set&" +
		"X-Amz-Security-Token&X-Amz-Signature&X-Amz-SignedHeaders"
	presignedV2 = "AWSAccessKeyId&Expires&Signature&SignatureMethod&SignatureVersion"
)

// setForwarded gives a call the agent's headers, cookies and query as the upstream will get them,
// which is how the policy must see them. An agent could otherwise satisfy a rule with a header, and
// name that header in Connection so that it is never sent.
func setForwarded(r *http.Request, c *call.Call, upstream *config.Upstream) {
	c.Header, c.Replaced.Header = forwardedHeaders(r, c, upstream)
	c.Cookies = takeCookies(c.Header, upstream)
	takeCookies(c.Replaced.Header, upstream) // they were never part of the request's name

	c.Replaced.Query = c.SentQuery()
	if upstream.URL != nil {
		c.Query = route.WithoutFields(c.Query, upstream.URL.RawQuery)
	}
	if upstream.SigV4 != nil {
		c.Query = route.WithoutFields(c.Query, presignedV4)
		if strings.Contains("&"+c.Query, "&AWSAccessKeyId=") {
			c.Query = route.WithoutFields(c.Query, presignedV2)
		}
	}
	c.Query = withoutToken(c.Query, c)
}

// forwardedHeaders returns the headers that go on, and those that the config replaces or drops, or nil.
func forwardedHeaders(r *http.Request, c *call.Call, upstream *config.Upstream) (h, replaced http.Header) {
	h = maps.Clone(r.Header) // values are replaced, never changed
	strip(h)
	delete(h, "Expect")
	for name, values := range h {
		switch {
		// Some SDKs send their one key in two places, so look for the caller's token in all of them.
		case headerHoldsToken(values, c):
			delete(h, name)
		case upstream.Withholds(name):
			if replaced == nil {
				replaced = http.Header{}
			}
			replaced[name] = values
			delete(h, name)
		}
	}
	return h, replaced
}

// withoutToken returns a query without the fields that hold the caller's token.
func withoutToken(query string, c *call.Call) string {
	holds := func(text string) bool {
		decoded, _ := url.QueryUnescape(text) // empty if it is malformed
		return holdsToken(text, c) || holdsToken(decoded, c)
	}
	if !holds(query) {
		return query
	}
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), holds), "&")
}

// headerHoldsToken is holdsToken for the values of a header. It also looks inside Basic credentials.
func headerHoldsToken(values []string, c *call.Call) bool {
	return slices.ContainsFunc(values, func(value string) bool { return holdsToken(value, c) || holdsToken(basicText(value), c) })
}

// holdsToken reports whether text has one of the tokens that the gateway accepted for a call.
func holdsToken(text string, c *call.Call) bool {
	holds := func(token string) bool { return token != "" && strings.Contains(text, token) }
	return text != "" && !c.Caller.Anonymous && (holds(c.Credential.Token) || slices.ContainsFunc(c.Credential.Spare, holds))
}

// basicText returns the decoded user and password in a header's value, or "" if its scheme is not Basic.
func basicText(value string) string {
	scheme, encoded, _ := strings.Cut(value, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return ""
	}
	decoded, _ := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, " =")) // as much as can be read
	return string(decoded)
}
