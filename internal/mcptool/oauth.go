package mcptool

import (
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/wire"
)

const metadataPath = "/.well-known/oauth-protected-resource"

// metadata describes a protected resource (RFC 9728).
type metadata struct {
	Resource             string   `json:"resource"`
	Name                 string   `json:"resource_name"`
	AuthorizationServers []string `json:"authorization_servers,omitempty"`
	BearerMethods        []string `json:"bearer_methods_supported"`
}

// dialled returns the origin that the client used. It is only told back to that
// client, so a header that lies harms nobody else.
func dialled(r *http.Request) string {
	if scheme, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Proto"), ","); r.TLS != nil || scheme == "https" {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

func (in *inbound) challenge() string {
	path := in.upstream.Mount + in.path
	if path == "/" {
		path = ""
	}
	challenge := `Bearer resource_metadata="` + dialled(in.r) + metadataPath + path + `"`
	if in.r.Header.Get("Authorization") != "" {
		challenge += `, error="invalid_token"`
	}
	return challenge
}

// ServeMetadata answers a request for the metadata of an MCP upstream, and reports
// whether it was one. It needs no credential, since it says how to get one.
func ServeMetadata(w http.ResponseWriter, r *http.Request, cfg *config.Config) bool {
	path, ok := wire.Below(r.URL.Path, metadataPath)
	if !ok || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	for _, u := range cfg.Upstreams {
		if below, ok := wire.Below(path, u.Mount); !ok || u.MCP == nil || !servedAt(u, below) {
			continue
		}
		m := metadata{Resource: dialled(r) + path, Name: u.Name, BearerMethods: []string{"header"}}
		for _, issuer := range cfg.Auth.Issuers {
			if strings.Contains(issuer.Issuer, "://") {
				m.AuthorizationServers = append(m.AuthorizationServers, issuer.Issuer)
			}
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		_ = json.MarshalWrite(w, m, wire.Lenient) // the client has left
		return true
	}
	return false
}
