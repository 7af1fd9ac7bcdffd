package httptool

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/upstream"
)

// The links in an answer's headers are rewritten in two steps, because the answer may be
// stored and then replayed by another replica, or through another proxy. When it
// arrives, pointAtMount makes each link into the upstream a path below the mount, and
// that is stored. Whenever it goes out, copyHeader adds what that request dialled.

// linkHeaders hold URLs that a client may follow.
var linkHeaders = []string{"Location", "Content-Location", "Operation-Location", "Azure-Asyncoperation", "Link"}

// absoluteHeader is stored with an answer, and lists the headers in which the tool gave
// whole URLs. The agent gets whole URLs there too, since many clients resolve nothing.
const absoluteHeader = "Toolgw-Absolute"

// linkTarget matches the <URL> of a Link header, and also a quoted string, so that
// brackets inside one are passed over.
var linkTarget = regexp.MustCompile(`<[^>]*>|"(?:[^"\\]|\\.)*"`)

// editLinks replaces each URL in a header. It leaves the old slice of values unchanged.
func editLinks(h http.Header, name string, edit func(link string) string) {
	if h[name] == nil {
		return
	}
	values := slices.Clone(h[name])
	for i, value := range values {
		if name != "Link" {
			values[i] = edit(value)
			continue
		}
		values[i] = linkTarget.ReplaceAllStringFunc(value, func(match string) string {
			if match[0] != '<' {
				return match
			}
			return "<" + edit(match[1:len(match)-1]) + ">"
		})
	}
	h[name] = values
}

// pointAtMount rewrites the links and cookies of an answer that has just come. It returns
// the Location's path below the mount, or "" if that leads elsewhere.
func (x *exchange) pointAtMount(response *http.Response, endpoint *upstream.Endpoint) (location string) {
	h := response.Header
	for _, name := range linkHeaders {
		isRedirect := name == "Location" && response.StatusCode/100 == 3
		editLinks(h, name, func(link string) string {
			target, ok := x.locate(link, endpoint)
			if !ok || isRedirect && endpoint.WantsTLS(x.path, link) {
				if isRedirect || name == "Link" {
					endpoint.LogBypass(x.path, link, isRedirect)
				}
				return link
			}
			if name == "Location" {
				location = target.path
			}
			// Every client resolves a redirect, and a path is right behind any proxy.
			if target.absolute && !isRedirect && !slices.Contains(h[absoluteHeader], name) {
				h.Add(absoluteHeader, name)
			}
			return target.below(x.upstream.Mount)
		})
	}
	if x.r != nil { // a side call has no agent to keep cookies
		x.rewriteCookies(h, endpoint.URL.EscapedPath())
	}
	x.rewriteEndpointEvents(response, endpoint)
	return location
}

// copyHeader sets the headers of an answer, fresh or stored, with links that suit this request.
func (x *exchange) copyHeader(from http.Header) {
	httpio.CopyHeader(x.w, from)
	h, prefix := x.w.Header(), httpio.Prefix(x.r)
	delete(h, absoluteHeader)
	for _, name := range linkHeaders {
		start := prefix
		if slices.Contains(from[absoluteHeader], name) {
			start = httpio.Origin(x.r, x.config) + prefix
		}
		if start == "" {
			continue
		}
		editLinks(h, name, func(link string) string {
			path, _ := cutSuffix(link)
			if _, ok := httpio.Below(path, x.upstream.Mount); !ok || path == "" || strings.HasPrefix(path, "//") {
				return link
			}
			return start + link
		})
	}
}

// target is where in the upstream a link leads.
type target struct {
	path     string // below the upstream's URL, escaped
	suffix   string // the query and the fragment
	absolute bool   // the link named a host
}

// below returns the link as a path below a mount.
func (t target) below(mount string) string {
	// Two slashes at the start would name another host.
	return "/" + strings.TrimLeft(mount+t.path, "/") + t.suffix
}

// locate reports where a link leads, if that is into the upstream.
func (x *exchange) locate(link string, endpoint *upstream.Endpoint) (target, bool) {
	// The rest is kept as text, since it may be a template such as {?page}.
	start, suffix := cutSuffix(strings.TrimSpace(link))
	reference, err := url.Parse(start)
	if err != nil || start == "" && !strings.HasPrefix(suffix, "?") {
		return target{}, false
	}
	resolved, base := endpoint.Resolve(x.path, "").ResolveReference(reference), endpoint.URL.EscapedPath()

	absolute := reference.Host != ""
	dialled := absolute && x.namesGateway(resolved)
	if !dialled && !endpoint.Serves(resolved) {
		return target{}, false
	}
	// A server may know of TLS in front of the gateway, which the link must not lose.
	if dialled && resolved.Scheme == "https" && endpoint.URL.Scheme != "https" {
		absolute = strings.HasPrefix(httpio.Origin(x.r, x.config), "https:")
	}
	path, ok := belowClosest(resolved.EscapedPath(), x.roots(base, dialled), x.path)
	return target{path: path, suffix: withoutFixedQuery(suffix, endpoint.URL.RawQuery), absolute: absolute}, ok
}

// roots returns the paths that may stand for the upstream's own in an answer. A server may have
// put the proxies' prefix before its paths. One that knows the gateway's host may even be set up
// with its whole address there.
func (x *exchange) roots(base string, knowsGateway bool) []string {
	if x.r == nil {
		return []string{base}
	}
	prefix := httpio.Prefix(x.r)
	if knowsGateway || x.upstream.PreserveHost {
		return []string{base, prefix + base, prefix + x.upstream.Mount}
	}
	return []string{base, prefix + base}
}

// namesGateway reports whether a URL has the host that the agent dialled, and means this
// upstream. Unless the upstream was sent that host, a link to another mount does not.
func (x *exchange) namesGateway(u *url.URL) bool {
	if x.r == nil || !upstream.HasHost(u, x.r.Host) && !upstream.HasHost(u, httpio.Forwarded(x.r, "Host")) {
		return false
	}
	mounted, _ := httpio.Route(x.config, &http.Request{URL: &url.URL{Path: strings.TrimPrefix(u.Path, httpio.Prefix(x.r))}})
	return mounted == nil || mounted == x.upstream || x.upstream.PreserveHost || x.upstream.Handler
}

// belowClosest returns the part of a path below one of several roots. Where more than one
// fits, it takes the first under which the path has most in common with the request's.
func belowClosest(path string, roots []string, request string) (rest string, found bool) {
	segments, most := strings.Split(path, "/"), 0
	for _, root := range roots {
		below, ok := httpio.Below(path, root)
		if !ok {
			continue
		}
		common := 0
		for segment := range strings.SplitSeq(root+request, "/") {
			if common == len(segments) || segments[common] != segment {
				break
			}
			common++
		}
		if !found || common > most {
			rest, found, most = below, true, common
		}
	}
	return rest, found
}

// cutSuffix parts a link before its query, its fragment or its first template.
func cutSuffix(link string) (start, suffix string) {
	if i := strings.IndexAny(link, "?#{"); i >= 0 {
		return link[:i], link[i:]
	}
	return link, ""
}

// withoutFixedQuery takes the fields of the upstream's own query out of a link's suffix.
// They may be secret, and the gateway adds them again when the link is followed.
func withoutFixedQuery(suffix, fixed string) string {
	before, query, ok := strings.Cut(suffix, "?")
	if !ok || fixed == "" {
		return suffix
	}
	query, fragment, hasFragment := strings.Cut(query, "#")
	if query = route.WithoutFields(query, fixed); query != "" {
		before += "?" + query
	}
	if hasFragment {
		before += "#" + fragment
	}
	return before
}
