package httptool

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/toolgw/toolgw/internal/httpio"
)

// rewriteCookies makes an answer's cookies come back through the gateway. base is the path
// of the upstream's URL. Cookies are never replayed, so they are rewritten in one step, for this
// request.
func (l linkRewriter) rewriteCookies(h http.Header, base string) {
	httpio.PointCookiesAtGateway(h, l.r, func(path string) string { return l.cookiePath(path, base) })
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
