package httptool

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/toolgw/toolgw/internal/httpio"
)

// rewriteCookies makes an answer's cookies come back through the gateway. base is the path
// of the upstream's URL. Cookies are never replayed, so they can suit this request alone.
func (x *exchange) rewriteCookies(h http.Header, base string) {
	for i, cookie := range h["Set-Cookie"] {
		parts := strings.Split(cookie, ";")
		kept := parts[:1]
		for _, attribute := range parts[1:] {
			name, value, _ := strings.Cut(attribute, "=")
			switch value = strings.TrimSpace(value); strings.ToLower(strings.TrimSpace(name)) {
			case "domain":
				if !x.withinDomain(value) { // the client would drop the cookie
					continue
				}
			case "path":
				if !strings.HasPrefix(cookie, "__Host-") { // such a cookie is valid only with Path=/
					attribute = name + "=" + x.cookiePath(value, base)
				}
			}
			kept = append(kept, attribute)
		}
		h["Set-Cookie"][i] = strings.Join(kept, ";")
	}
}

// cookiePath returns the path that covers, at the gateway, what a cookie's path covers at
// the upstream.
func (x *exchange) cookiePath(path, base string) string {
	prefix := httpio.Prefix(x.r)
	root, trimmed := prefix+x.upstream.Mount, strings.TrimSuffix(path, "/")
	if !strings.HasPrefix(path, "/") { // clients ignore it
		return path
	}
	// A server that knows its address at the gateway has named the root already.
	if _, coversBase := httpio.Below(base, trimmed); coversBase || trimmed == root || trimmed == prefix+base {
		return cmp.Or(root, "/")
	}
	if rest, ok := belowClosest(path, x.roots(base, false), x.path); ok {
		return root + rest
	}
	return path
}

// withinDomain reports whether the host that the agent dialled lies in a cookie's domain.
func (x *exchange) withinDomain(domain string) bool {
	dialled := url.URL{Host: cmp.Or(httpio.Forwarded(x.r, "Host"), x.r.Host)}
	return strings.HasSuffix(strings.ToLower("."+dialled.Hostname()), "."+strings.ToLower(strings.TrimPrefix(domain, ".")))
}
