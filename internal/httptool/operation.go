package httptool

import (
	"bytes"
	"cmp"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
)

// operationOf finds the operation of a POST that names it in its body or a header.
func operationOf(c *call.Call) call.Operation {
	for _, read := range [...]func(*call.Call) call.Operation{awsOperation, jsonRPCOperation, graphQLOperation, xmlOperation} {
		if operation := read(c); operation.Protocol != "" {
			return operation
		}
	}
	return call.Operation{}
}

// awsOperation reads X-Amz-Target, or else Action in a query or a form.
func awsOperation(c *call.Call) call.Operation {
	named := func(name, when string) call.Operation {
		return call.Operation{Protocol: call.AWS, Names: []string{name}, When: when}
	}
	if target := c.Header.Get("X-Amz-Target"); target != "" {
		operation := named(target[strings.LastIndexByte(target, '.')+1:], `headers[?"x-amz-target"].orValue("") == `+strconv.Quote(target))
		operation.Header = "X-Amz-Target"
		return operation
	}
	if strings.Contains(c.Query, "Action=") {
		if query, _ := url.ParseQuery(c.Query); len(query["Action"]) == 1 {
			return named(query.Get("Action"), "query.Action == "+strconv.Quote(query.Get("Action")))
		}
	}
	var form struct{ Action string }
	if httpio.MediaType(c.Header) == formType && bytes.Contains(c.Body.Args, []byte(`"Action"`)) && json.Unmarshal(c.Body.Args, &form) == nil && form.Action != "" {
		return named(form.Action, "args.Action == "+strconv.Quote(form.Action))
	}
	return call.Operation{}
}

type jsonRPCRequest struct {
	Version string         `json:"jsonrpc"`
	Method  string         `json:"method"`
	Params  jsontext.Value `json:"params"`
}

// jsonRPCOperation reads a JSON-RPC request or batch, also in version 1, which has no "jsonrpc".
func jsonRPCOperation(c *call.Call) call.Operation {
	var batch []jsonRPCRequest
	if !bytes.Contains(c.Body.Args, []byte(`"method"`)) {
		return call.Operation{}
	}
	// This fails if a member stands twice, even in another case. Servers differ on which of the
	// two counts, so the operation is then unclear.
	if json.Unmarshal(asList(c.Body.Args), &batch, json.MatchCaseInsensitiveNames(true)) != nil {
		if bytes.Contains(c.Body.Args, []byte(`"jsonrpc"`)) {
			return call.Operation{Protocol: call.JSONRPC, Unclear: true}
		}
		return call.Operation{}
	}
	operation := call.Operation{Protocol: call.JSONRPC}
	for _, r := range batch {
		if r.Method == "" || r.Version == "" && r.Params == nil {
			return call.Operation{}
		}
		operation.Names = append(operation.Names, r.Method)
	}
	if len(batch) == 1 {
		operation.Args = batch[0].Params
		if operation.Args == nil {
			operation.Args = []byte("{}")
		}
		operation.When = "type(args) == map && args.method == " + strconv.Quote(batch[0].Method)
	}
	return operation
}

// asList returns a JSON list as it is, and any other value as a list of one.
func asList(value []byte) []byte {
	if jsontext.Value(value).Kind() == '[' {
		return value
	}
	return slices.Concat([]byte("["), value, []byte("]"))
}

// soapAction returns the last part of the action that a request's headers name, or "".
func soapAction(h http.Header) string {
	_, parameters, _ := mime.ParseMediaType(h.Get("Content-Type"))
	action := strings.Trim(cmp.Or(h.Get("Soapaction"), parameters["action"]), `"`)
	return action[strings.LastIndexAny(action, "/#:")+1:]
}
