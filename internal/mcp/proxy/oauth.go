package proxy

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
)

const metadataPath = "/.well-known/oauth-protected-resource"

// metadata describes a protected resource (RFC 9728).
type metadata struct {
	Resource             string   `json:"resource"`
	Name                 string   `json:"resource_name"`
	AuthorizationServers []string `json:"authorization_servers,omitempty"`
	BearerMethods        []string `json:"bearer_methods_supported"`
}

// clientBase returns the URL at which the client reaches the gateway's root. It trusts the request's
// headers, because the URL goes only into the answer to that same client. They have no say in
// which tokens are accepted.
func clientBase(r *http.Request) string {
	scheme := "http://"
	if r.TLS != nil || strings.EqualFold(httpio.Forwarded(r, "Proto"), "https") {
		scheme = "https://"
	}
	return scheme + cmp.Or(httpio.Forwarded(r, "Host"), r.Host) + httpio.Prefix(r)
}

// resourcePath returns what follows the base in a resource's identifier. Clients
// compare that with the URL that they used, letter by letter.
func resourcePath(path, query string) string {
	if query != "" {
		return path + "?" + query
	}
	return path
}

var quoteEscaper = strings.NewReplacer(`"`, "%22", `\`, "%5C")

// challenge returns the WWW-Authenticate header of a 401, which tells a client where to sign in.
func challenge(r *http.Request) string {
	path := r.URL.EscapedPath()
	if path == "/" {
		path = ""
	}
	location := clientBase(r) + metadataPath + resourcePath(path, r.URL.RawQuery)
	value := `Bearer resource_metadata="` + quoteEscaper.Replace(location) + `"`
	if r.Header.Get("Authorization") != "" {
		value += `, error="invalid_token"`
	}
	return value
}

// ServeMetadata answers a request for the metadata of an MCP upstream, and reports
// whether it was one. It needs no credential, since it says how to get one, and so
// any web page may read it.
func ServeMetadata(w http.ResponseWriter, r *http.Request, cfg *config.Config) bool {
	path, ok := httpio.Below(r.URL.EscapedPath(), metadataPath)
	if !ok || r.Method != http.MethodGet && r.Method != http.MethodHead && r.Method != http.MethodOptions {
		return false
	}
	name, ok := resourceAt(cfg, path)
	if !ok {
		return false
	}
	h := w.Header()
	h.Set("Access-Control-Allow-Origin", "*")
	h.Set("Cache-Control", "no-store")
	if r.Method == http.MethodOptions {
		h.Set("Access-Control-Allow-Methods", "GET, HEAD")
		h.Set("Access-Control-Allow-Headers", "*")
		w.WriteHeader(http.StatusNoContent)
		return true
	}
	m := metadata{
		Resource: clientBase(r) + resourcePath(path, r.URL.RawQuery), Name: name,
		AuthorizationServers: cfg.Auth.AuthorizationServers, BearerMethods: []string{"header"},
	}
	h.Set("Content-Type", "application/json")
	h.Set("X-Content-Type-Options", "nosniff")
	_ = json.MarshalWrite(w, m, httpio.Lenient) // fails only if the client has left
	return true
}

// resourceAt returns the name of the MCP upstream at a path. If nothing is mounted at
// the root, the root stands for the whole gateway, since some clients look only there.
func resourceAt(cfg *config.Config, path string) (string, bool) {
	for _, u := range cfg.Upstreams {
		if below, ok := httpio.Below(path, u.Mount); ok {
			return u.Name, u.MCP != nil && u.ServedAt(below)
		}
	}
	return "toolgw", path == "" && slices.ContainsFunc(cfg.Upstreams, func(u *config.Upstream) bool { return u.MCP != nil })
}
