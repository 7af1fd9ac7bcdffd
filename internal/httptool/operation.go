package httptool

import (
	"bytes"
	"cmp"
	"mime"
	"net/http"
	"net/url"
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
	if !bytes.Contains(c.Body.Args, []byte(`"method"`)) {
		return call.Operation{}
	}
	labelled := bytes.Contains(c.Body.Args, []byte(`"jsonrpc"`))
	operation, allRequests := call.Operation{Protocol: call.JSONRPC}, true
	var r jsonRPCRequest
	for item := range itemsOf(c.Body.Args) {
		// This fails if a member stands twice, even in another case. Servers differ on which of the
		// two counts, so the operation is then unclear.
		r = jsonRPCRequest{}
		err := unmarshal(item, &r, json.MatchCaseInsensitiveNames(true))
		allRequests = allRequests && r.Method != "" && (r.Version != "" || r.Params != nil)
		switch {
		case !labelled && (err != nil || !allRequests):
			return call.Operation{}
		case err != nil, len(operation.Names) == maxOperations:
			return call.Operation{Protocol: call.JSONRPC, Unclear: true}
		case allRequests:
			operation.Names = append(operation.Names, r.Method)
		}
	}
	if !allRequests {
		return call.Operation{}
	}
	if len(operation.Names) == 1 {
		operation.Args = r.Params
		if operation.Args == nil {
			operation.Args = []byte("{}")
		}
		operation.When = "type(args) == map && args.method == " + strconv.Quote(r.Method)
	}
	return operation
}

// soapAction returns the last part of the action that a request's headers name, or "".
func soapAction(h http.Header) string {
	_, parameters, _ := mime.ParseMediaType(h.Get("Content-Type"))
	action := strings.Trim(cmp.Or(h.Get("Soapaction"), parameters["action"]), `"`)
	return action[strings.LastIndexAny(action, "/#:")+1:]
}
