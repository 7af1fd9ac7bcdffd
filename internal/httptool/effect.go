package httptool

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/wire"
)

// maxGraphQLTokens bounds the parser. A longer document counts as a write.
const maxGraphQLTokens = 20_000

func defaultEffect(c *call.Call) call.Effect {
	switch c.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return call.Read
	case http.MethodPut, http.MethodDelete:
		return call.Idempotent
	case http.MethodPost:
		if isGraphQLQuery(c) {
			return call.Read
		}
	}
	return call.Write
}

type graphQLRequest struct {
	Query         string         `json:"query"`
	OperationName string         `json:"operationName"`
	Variables     jsontext.Value `json:"variables"`
	Extensions    jsontext.Value `json:"extensions"`
}

// isGraphQLQuery says yes only if no server could take the call for a mutation.
func isGraphQLQuery(c *call.Call) bool {
	var batch []graphQLRequest
	switch {
	case wire.MediaType(c.Header) == "application/graphql":
		batch = []graphQLRequest{{Query: string(c.Body)}}
	case bytes.Contains(c.Args, []byte(`"query"`)):
		list := c.Args
		if jsontext.Value(list).Kind() != '[' {
			list = slices.Concat([]byte("["), list, []byte("]"))
		}
		if json.Unmarshal(list, &batch, json.RejectUnknownMembers(true)) != nil {
			return false
		}
	default:
		return false
	}
	// Some servers let the URL's query override the body.
	query, err := url.ParseQuery(c.Query)
	return err == nil && !query.Has("query") && !query.Has("operationName") &&
		!slices.ContainsFunc(batch, graphQLRequest.mayMutate)
}

func (r graphQLRequest) mayMutate() bool {
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: r.Query}, maxGraphQLTokens)
	if err != nil || document.Operations.ForName(r.OperationName) == nil && r.OperationName != "" || len(document.Operations) == 0 {
		return true
	}
	return slices.ContainsFunc(document.Operations, func(o *ast.OperationDefinition) bool {
		return o.Operation == ast.Mutation && (r.OperationName == "" || o.Name == r.OperationName)
	})
}

// isTokenRequest recognises OAuth by its grant types, not by the field's name
// alone, which other APIs use too.
func isTokenRequest(c *call.Call) bool {
	var args struct {
		GrantType string `json:"grant_type"`
	}
	if !bytes.Contains(c.Args, []byte(`"grant_type"`)) || json.Unmarshal(c.Args, &args) != nil {
		return false
	}
	return strings.HasPrefix(args.GrantType, "urn:") ||
		slices.Contains([]string{"authorization_code", "client_credentials", "password", "refresh_token"}, args.GrantType)
}

func isJSONPatch(c *call.Call) bool {
	return wire.MediaType(c.Header) == "application/json-patch+json" || jsontext.Value(c.Args).Kind() == '['
}
