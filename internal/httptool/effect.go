package httptool

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
)

func defaultEffect(c *call.Call) call.Effect {
	switch c.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return call.Read
	case http.MethodPut, http.MethodDelete:
		return call.Idempotent
	case http.MethodPost:
		if o := c.Operation; o.Protocol == call.GraphQL && o.Names == nil && !o.Unclear {
			return call.Read
		}
	}
	return call.Write
}

// isTokenRequest recognises OAuth by its grant types, not by the field's name
// alone, which other APIs use too.
func isTokenRequest(c *call.Call) bool {
	var args struct {
		GrantType string `json:"grant_type"`
	}
	if !bytes.Contains(c.Body.Args, []byte(`"grant_type"`)) || json.Unmarshal(c.Body.Args, &args) != nil {
		return false
	}
	return strings.HasPrefix(args.GrantType, "urn:") ||
		slices.Contains([]string{"authorization_code", "client_credentials", "password", "refresh_token"}, args.GrantType)
}

func isJSONPatch(c *call.Call) bool {
	return httpio.MediaType(c.Header) == "application/json-patch+json" || jsontext.Value(c.Body.Args).Kind() == '['
}
