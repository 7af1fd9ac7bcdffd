package httptool

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/toolgw/toolgw/internal/httpio"
)

// rewriteCookies makes an answer's cookies come back through the gateway. base is the path
// of the upstream's URL. Cookies are never replayed, so they are rewritten in one step, for this
// request.
func (l linkRewriter) rewriteCookies(h http.Header, base string) {
	for i, cookie := range h["Set-Cookie"] {
		parts := strings.Split(cookie, ";")
		kept := parts[:1]
		for _, attribute := range parts[1:] {
			name, value, _ := strings.Cut(attribute, "=")
			value = strings.TrimSpace(value)
			switch strings.ToLower(strings.TrimSpace(name)) {
			case "domain":
				if !l.withinDomain(value) { // the client would drop the cookie
					continue
				}
			case "path":
				if !strings.HasPrefix(cookie, "__Host-") { // such a cookie is valid only with Path=/
					attribute = name + "=" + l.cookiePath(value, base)
				}
			}
			kept = append(kept, attribute)
		}
		h["Set-Cookie"][i] = strings.Join(kept, ";")
	}
}

// cookiePath returns the path that covers, at the gateway, what a cookie's path covers at
// the upstream.
func (l linkRewriter) cookiePath(path, base string) string {
	prefix := httpio.Prefix(l.r)
	root, trimmed := prefix+l.upstream.Mount, strings.TrimSuffix(path, "/")
	if !strings.HasPrefix(path, "/") { // clients ignore it
		return path
	}
	// The cookie covers the whole upstream. A server that knows its address at the gateway may
	// have said so with that address.
	if _, coversBase := httpio.Below(base, trimmed); coversBase || trimmed == root || trimmed == prefix+base {
		return cmp.Or(root, "/")
	}
	if rest, ok := belowClosest(path, l.roots(base, false), l.path); ok {
		return root + rest
	}
	return path
}

// withinDomain reports whether the host that the agent dialled lies in a cookie's domain.
func (l linkRewriter) withinDomain(domain string) bool {
	dialled := url.URL{Host: cmp.Or(httpio.Forwarded(l.r, "Host"), l.r.Host)}
	return strings.HasSuffix(strings.ToLower("."+dialled.Hostname()), "."+strings.ToLower(strings.TrimPrefix(domain, ".")))
}
