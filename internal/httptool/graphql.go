package httptool

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
)

// maxGraphQLTokens bounds the parser. A longer document counts as a write.
const maxGraphQLTokens = 20_000

type graphQLRequest struct {
	Query         string         `json:"query"`
	OperationName string         `json:"operationName"`
	Variables     jsontext.Value `json:"variables"`
	Extensions    jsontext.Value `json:"extensions"`
}

// graphQLOperation names the fields of a request's mutations. A request that no server could
// take for a mutation has no names, and is not unclear.
func graphQLOperation(c *call.Call) call.Operation {
	var batch []graphQLRequest
	operation := call.Operation{Protocol: call.GraphQL}
	switch {
	case httpio.MediaType(c.Header) == "application/graphql":
		batch = []graphQLRequest{{Query: string(c.Body.Bytes)}}
	case bytes.Contains(c.Body.Args, []byte(`"persistedQuery"`)) && !bytes.Contains(c.Body.Args, []byte(`"query"`)):
		return call.Operation{Protocol: call.GraphQL, Unclear: true}
	case !bytes.Contains(c.Body.Args, []byte(`"query"`)):
		return call.Operation{}
	default:
		batch, operation.Unclear = readGraphQLBatch(c.Body.Args)
		if batch == nil {
			return call.Operation{}
		}
	}
	// Some servers let the URL's query override the body.
	if query, err := url.ParseQuery(c.Query); err != nil || query.Has("query") || query.Has("operationName") {
		operation.Unclear = true
	}
	var last *ast.Field
	for _, r := range batch {
		document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: r.Query}, maxGraphQLTokens)
		if err != nil && strings.HasPrefix(strings.TrimSpace(r.Query), "mutation") {
			return call.Operation{Protocol: call.GraphQL, Unclear: true}
		}
		if err != nil || len(document.Operations) == 0 {
			return call.Operation{} // a search's "query", for instance
		}
		found, whole := r.mutations(document)
		operation.Unclear = operation.Unclear || !whole
		for _, field := range found {
			operation.Names, last = append(operation.Names, field.Name), field
		}
		if len(operation.Names) > maxOperations {
			return call.Operation{Protocol: call.GraphQL, Unclear: true}
		}
	}
	if len(batch) == 1 && len(operation.Names) == 1 {
		operation.Args = batch[0].argumentsOf(last)
		// The condition compares the whole document. One that only looked for this field would
		// also match a request with further mutations.
		if c.Body.Args != nil {
			operation.When = "type(args) == map && args.query == " + strconv.Quote(batch[0].Query)
		}
	}
	return operation
}

// readGraphQLBatch returns the requests in a body, or nil if it holds anything else. They are unclear
// if there are more than it returns, or if a server may choose the operation by a member that is not
// known here.
func readGraphQLBatch(args []byte) (batch []graphQLRequest, unclear bool) {
	for item := range itemsOf(args) {
		if len(batch) == maxOperations {
			return batch, true
		}
		var r graphQLRequest
		if unmarshal(item, &r, json.RejectUnknownMembers(true)) != nil {
			unclear = true
			if unmarshal(item, &r) != nil {
				return nil, false
			}
		}
		batch = append(batch, r)
	}
	return batch, unclear
}

// mutations returns the fields that a request may run as mutations, and whether those are surely all.
func (r graphQLRequest) mutations(document *ast.QueryDocument) (fields []*ast.Field, whole bool) {
	whole = r.OperationName == "" || document.Operations.ForName(r.OperationName) != nil
	for _, o := range document.Operations {
		if o.Operation != ast.Mutation || r.OperationName != "" && o.Name != r.OperationName {
			continue
		}
		for _, selection := range o.SelectionSet {
			if field, ok := selection.(*ast.Field); ok {
				fields = append(fields, field)
			} else { // a fragment
				whole = false
			}
		}
	}
	return fields, whole
}

// argumentsOf returns a field's arguments as a JSON object, with its variables filled in.
func (r graphQLRequest) argumentsOf(field *ast.Field) []byte {
	var variables map[string]jsontext.Value
	_ = json.Unmarshal(r.Variables, &variables, httpio.Lenient) // there may be none
	object := &ast.Value{Kind: ast.ObjectValue}
	for _, argument := range field.Arguments {
		object.Children = append(object.Children, &ast.ChildValue{Name: argument.Name, Value: argument.Value})
	}
	return appendGraphQLValue(nil, object, variables)
}

// appendGraphQLValue appends a value as JSON. It fills in each variable only once,
// so that the result is no larger than the request.
func appendGraphQLValue(out []byte, v *ast.Value, variables map[string]jsontext.Value) []byte {
	switch v.Kind {
	case ast.Variable:
		value, ok := variables[v.Raw]
		delete(variables, v.Raw)
		if !ok {
			return append(out, "null"...)
		}
		return append(out, value...)
	case ast.IntValue, ast.FloatValue, ast.BooleanValue, ast.NullValue:
		return append(out, v.Raw...)
	case ast.ListValue, ast.ObjectValue:
		brackets := "[]"
		if v.Kind == ast.ObjectValue {
			brackets = "{}"
		}
		out = append(out, brackets[0])
		for i, child := range v.Children {
			if i > 0 {
				out = append(out, ',')
			}
			if v.Kind == ast.ObjectValue {
				out = append(strconv.AppendQuote(out, child.Name), ':')
			}
			out = appendGraphQLValue(out, child.Value, variables)
		}
		return append(out, brackets[1])
	default:
		out, _ = jsontext.AppendQuote(out, v.Raw) // it replaces what is not UTF-8
		return out
	}
}
