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
// no redirect, and an MCP client that did would leave the gateway behind.
type Redirect struct {
	Status int
	// Origin is the scheme and host that it leads to.
	Origin string
}

func (r *Redirect) Error() string {
	return fmt.Sprintf("the server answered %d with a redirect to %s", r.Status, r.Origin)
}

// refuseRedirect turns an MCP server's redirect into an error. It passes the one from
// /mcp to /mcp/, which the caller follows.
func (e *Endpoint) refuseRedirect(r Request, response *http.Response) (_ *http.Response, sent bool, err error) {
	status, link := response.StatusCode, response.Header.Get("Location")
	if status/100 != 3 || link == "" {
		return response, true, nil
	}
	keepsMethod := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
	location, err := e.Resolve(r.Path, "").Parse(link)
	if err != nil || keepsMethod && r.Path == "" && location.Path == e.URL.Path+"/" {
		return response, true, nil
	}
	_ = response.Body.Close()
	e.NoteDetour("", link, true)
	// A 302 or a 303 may be the answer to a request that was carried out.
	return nil, !keepsMethod && status != http.StatusMovedPermanently, &Redirect{Status: status, Origin: originOf(location)}
}

// WantsTLS reports whether a redirect only asks for the same request over HTTPS. Pointed
// at the mount, it would lead to itself for ever.
func (e *Endpoint) WantsTLS(path, link string) bool {
	request := e.Resolve(path, "")
	location, err := request.Parse(link)
	return err == nil && request.Scheme == "http" && location.Scheme == "https" && cmp.Or(location.Path, "/") == cmp.Or(request.Path, "/")
}

// detours tells the operator, once for each kind, of answers that lead around the gateway.
type detours struct {
	log                     *slog.Logger
	redactor                *redact.Redactor
	moved, elsewhere, pages sync.Once
}

// NoteDetour is told of a link that cannot be pointed at the mount, in the answer to a
// request for a path below the endpoint's URL. It logs what the operator can do about it.
func (e *Endpoint) NoteDetour(path, link string, isRedirect bool) {
	request, d := e.Resolve(path, ""), e.detours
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
