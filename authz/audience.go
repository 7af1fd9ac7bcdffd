package authz

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

var errUnlistedHost = errors.New("its token is for the wrong audience: a URL whose host is not known to be this gateway's. " +
	"If it is, an operator must list it in `hosts`")

// audience says where a token is valid. A token whose aud holds the configured audience is valid at
// every upstream. An MCP client asks for a token for the URL that it dialled instead (RFC 8707), and
// such a token is valid only at the upstream with that URL.
//
// No header of the request has a say in what the gateway's URLs are. Otherwise a forged Host would
// make a token for any other service fit.
type audience struct {
	everywhere bool
	// resources are the URLs in aud.
	resources []*url.URL
	// base is the configured audience. If it is a URL, the mounts below it are the gateway's.
	base string
}

// readAudience returns errAudience for a token that cannot be valid at any upstream.
func readAudience(aud []string, configured string) (audience, error) {
	if slices.Contains(aud, configured) {
		return audience{everywhere: true}, nil
	}
	a := audience{base: strings.TrimSuffix(configured, "/")}
	for _, name := range aud {
		if u, err := url.Parse(name); err == nil && u.Host != "" && u.User == nil && u.Fragment == "" {
			a.resources = append(a.resources, u)
		}
	}
	if a.resources == nil {
		return a, errAudience
	}
	return a, nil
}

// check returns an error unless the token is valid where it was offered.
func (a audience) check(cfg *config.Config, offered call.Credential) error {
	if a.everywhere {
		return nil
	}
	refusal := errAudience
	for _, u := range a.resources {
		if path, below := a.pathBelowBase(u); below && cfg.Covers(path, offered.Upstream) {
			return nil
		}
		if !cfg.Covers(u.EscapedPath(), offered.Upstream) {
			continue
		}
		if cfg.IsGateway(u, offered.Listener) {
			return nil
		}
		refusal = errUnlistedHost
	}
	return refusal
}

func (a audience) pathBelowBase(u *url.URL) (string, bool) {
	path, ok := strings.CutPrefix(u.Scheme+"://"+u.Host+u.EscapedPath(), a.base)
	return path, ok && strings.Contains(a.base, "://") && strings.HasPrefix(path, "/")
}
