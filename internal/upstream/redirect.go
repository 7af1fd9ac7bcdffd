package upstream

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/toolgw/toolgw/internal/redact"
)

// Redirect is the error of a request that an MCP server redirected. The gateway follows
// no redirect, and an MCP client that did would bypass the gateway.
type Redirect struct {
	Status int
	// Origin is the scheme and host that it leads to.
	Origin string
}

func (r *Redirect) Error() string {
	return fmt.Sprintf("the server answered %d with a redirect to %s", r.Status, r.Origin)
}

// refuseRedirect turns an MCP server's redirect into an error. The exception is the common
// redirect from /mcp to /mcp/, which it returns for the caller to follow.
func (e *Endpoint) refuseRedirect(r Request, response *http.Response) (*http.Response, error) {
	status, link := response.StatusCode, response.Header.Get("Location")
	if status/100 != 3 || link == "" {
		return response, nil
	}
	keepsMethod := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
	location, err := e.Resolve(r.Path, "").Parse(e.Unmasked(link))
	if err != nil || keepsMethod && r.Path == "" && location.Path == e.URL.Path+"/" {
		return response, nil
	}
	_ = response.Body.Close()
	e.LogBypass("", link, true)
	redirect := &Redirect{Status: status, Origin: originOf(location)}
	if keepsMethod || status == http.StatusMovedPermanently {
		// A resend is safe: with a 301, 307 or 308 the server says that it has not carried the
		// request out, and that it must be sent elsewhere. A 302 or a 303 may be the answer to
		// a request that was carried out.
		return nil, NotSent(redirect)
	}
	return nil, redirect
}

// WantsTLS reports whether a redirect only asks for the same request over HTTPS. Rewritten
// to point at the mount, such a redirect would make the agent loop for ever.
func (e *Endpoint) WantsTLS(path, link string) bool {
	request := e.Resolve(path, "")
	location, err := request.Parse(e.Unmasked(link))
	return err == nil && request.Scheme == "http" && location.Scheme == "https" && cmp.Or(location.Path, "/") == cmp.Or(request.Path, "/")
}

// bypassLog tells the operator of links that would take an agent around the gateway, and of cookies
// that it could not use. Each kind is logged once.
type bypassLog struct {
	log                             *slog.Logger
	redactor                        *redact.Redactor
	moved, elsewhere, pages, cookie sync.Once
}

func (d *bypassLog) droppedCookie(name string) {
	d.cookie.Do(func() {
		d.log.Warn("a cookie was dropped, because it was sealed for another caller or upstream; "+
			"if agents are meant to share it, list it in the upstream's pass_cookies", "cookie", d.redactor.Short(name))
	})
}

// LogBypass logs what the operator can do about a link that cannot be rewritten to point at the
// mount. path is that of the request whose answer held the link.
func (e *Endpoint) LogBypass(path, link string, isRedirect bool) {
	request, d := e.Resolve(path, ""), e.bypasses
	location, err := request.Parse(link)
	if err != nil || location.Host == "" {
		return
	}
	// The query is left out, since it may hold a signature or a key.
	base, samePath := strings.CutSuffix(location.EscapedPath(), strings.TrimSuffix(path, "/"))
	if !samePath {
		base, samePath = strings.CutSuffix(location.EscapedPath(), path)
	}
	switch {
	case isRedirect && samePath:
		d.moved.Do(func() {
			d.log.Warn("the upstream redirects to another address, and the gateway follows no redirect; "+
				"if the upstream is there now, make that its url", "url", d.redactor.Text(originOf(location)+base))
		})
	case isRedirect:
		d.elsewhere.Do(func() {
			d.log.Info("the upstream redirects to a place outside its url; an agent that follows goes around the gateway",
				"to", d.redactor.Text(originOf(location)))
		})
	case location.Path == request.Path && !e.Serves(location):
		d.pages.Do(func() {
			d.log.Warn("the upstream's links name another host, so they lead around the gateway; "+
				"if that is its public name, give it as Host in the upstream's headers", "host", d.redactor.Text(location.Host))
		})
	}
}

func originOf(u *url.URL) string { return u.Scheme + "://" + u.Host }
