package httptool

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/httpio"
)

// setEffect sets what a call is taken to do if the config does not say.
func setEffect(c *call.Call) {
	if c.Method == http.MethodPost {
		c.Operation = operationOf(c)
	}
	// A body that was not parsed may name an operation, hold SQL that writes, or limit what a
	// DELETE removes.
	if c.Body.Opaque() && (c.Method == http.MethodPost || c.Method == http.MethodDelete) {
		c.Operation.Unclear = true
	}
	c.Effect, c.KeyOnly = defaultEffect(c), isTokenRequest(c)
}

// setOverwrittenPath sets Call.Sets for a request that overwrites what is at its path. A JSON
// Patch does not: it may append to a list, so sending it twice differs from sending it once.
func setOverwrittenPath(c *call.Call, path route.Path) {
	mayBeJSONPatch := c.Method == http.MethodPatch && (isJSONPatch(c) || c.Body.Opaque() && holdsFields(c))
	switch {
	case mayBeJSONPatch:
		c.Operation.Unclear = true
	case c.Method == http.MethodPut, c.Method == http.MethodPatch, c.Method == http.MethodDelete:
		c.Sets = path.String()
	}
}

func defaultEffect(c *call.Call) call.Effect {
	switch c.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return call.Read
	case http.MethodPut, http.MethodDelete:
		return call.Idempotent
	case http.MethodPost:
		// A GraphQL request with no mutation only reads.
		if o := c.Operation; o.Protocol == call.GraphQL && o.Names == nil && !o.Unclear {
			return call.Read
		}
	}
	return call.Write
}

// isTokenRequest reports whether a call asks for an OAuth token. It checks the value of
// grant_type, because other APIs have a field of that name too.
func isTokenRequest(c *call.Call) bool {
	var args struct {
		GrantType string `json:"grant_type"`
	}
	if !bytes.Contains(c.Body.Args, []byte(`"grant_type"`)) || unmarshal(c.Body.Args, &args) != nil {
		return false
	}
	return strings.HasPrefix(args.GrantType, "urn:") ||
		slices.Contains([]string{"authorization_code", "client_credentials", "password", "refresh_token"}, args.GrantType)
}

func isJSONPatch(c *call.Call) bool {
	return httpio.MediaType(c.Header) == "application/json-patch+json" || jsontext.Value(c.Body.Args).Kind() == '['
}
