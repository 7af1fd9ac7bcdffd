package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// These are the names by which a request speaks to the gateway itself.
const (
	metaKey        = "toolgw/idempotency-key"
	metaRun        = "toolgw/run"
	metaLaunch     = "toolgw/launch"
	metaReason     = "toolgw/reason"
	repeatArgument = "toolgw_repeat"
)

// labelProtocol is the metric label of the messages that name no tool and reach no data.
const labelProtocol = "(protocol)"

// controlMethods are the requests that only keep a connection working. Like notifications and
// responses, they reach no data, so no rule judges them.
var controlMethods = []string{protocol.Initialize, protocol.Discover, protocol.Listen, "ping", "logging/setLevel"}

// describe fills in a request's call from its message. It returns the request with the tool whose
// settings apply, also with an error. The error completes "This call was not sent, because".
func describe(req request) (request, error) {
	c, m := req.call, req.message
	meta := m.Params.Object("_meta")
	c.Method, c.Run, c.Key = cmp.Or(m.Method, "response"), cmp.Or(c.Run, call.TrimName(meta.Text(metaRun))), cmp.Or(meta.Text(metaKey), c.Key)
	c.Launch = cmp.Or(c.Launch, call.TrimName(meta.Text(metaLaunch)))
	c.Reason = cmp.Or(meta.Text(metaReason), c.Reason)
	c.Header.Set("Content-Type", "application/json")
	switch key := meta.Get(metaKey); key.Kind() {
	case 0, 'n', '"': // absent, null or a string
	case '0': // a number
		c.Key = string(key)
	default:
		return req, errors.New("its " + metaKey + " is not a string")
	}
	if max(len(c.Run), len(c.Launch), len(c.Key), len(c.Method)) > httpio.MaxName {
		return req, fmt.Errorf("its method, run, launch or key is longer than %d bytes", httpio.MaxName)
	}
	if m.Method == protocol.CallTool {
		return describeToolCall(req)
	}
	// Responses and inputResponses stay out of the audit log, since they hold what a person typed.
	if m.Method != "" {
		c.Body = call.JSONBody(m.Params.Without("_meta", "inputResponses").JSON())
	}
	switch {
	case m.Method == protocol.ListTools:
		req.tool = req.upstream.MCP.Listing
	case m.Method == protocol.Listen:
		req.message = withoutUnlistedSubscriptions(req.upstream, m)
	case m.IsRequest() && !slices.Contains(controlMethods, m.Method), isUnlistedNotification(req.upstream, m):
		req.tool = req.upstream.MCP.Other
	}
	return req, nil
}

// describeToolCall takes every tool for a write. The config or the server may say otherwise later.
// A repeat token moves from the arguments to the call, so that the server does not get it.
func describeToolCall(req request) (request, error) {
	c, params := req.call, req.message.Params
	name := params.Text("name")
	if name == "" || len(name) > httpio.MaxName {
		return req, fmt.Errorf("its tool's name is missing, or longer than %d bytes", httpio.MaxName)
	}
	req.tool = req.upstream.Tool(name)
	c.Tool, c.Path, c.Effect = cmp.Or(req.tool.Name, name), toolPath(req.upstream.MCP.Path, name), call.Write
	if c.AsOther.Upstream != "" {
		c.AsOther.Path = toolPath(strings.TrimSuffix(c.AsOther.Path, "/"), name)
	}
	c.Operation = call.Operation{Protocol: call.MCP, Names: []string{name}, IsTool: true}

	args := params.Get("arguments")
	switch args.Kind() {
	case 0, 'n': // absent or null
		args = []byte("{}")
	case '{':
		if arguments := params.Object("arguments"); arguments.Get(repeatArgument) != nil {
			c.Repeat, args = arguments.Text(repeatArgument), arguments.Without(repeatArgument).JSON()
			req.message = withParam(req.message, "arguments", args)
		}
	default:
		c.Body.Args = args // for the audit log
		return req, errors.New("its arguments are not an object")
	}
	c.Body = call.JSONBody(args)
	return req, nil
}

// toolPath returns the path of a call of a tool. server is config.MCP's Path, which keeps equal calls
// to two servers of one host from being one action.
func toolPath(server, tool string) string { return server + "/" + url.PathEscape(tool) }

// categorize returns a request's tool, its metric label and the bound that it counts against.
func categorize(req request) pipeline.Parsed {
	parsed := pipeline.Parsed{Tool: req.tool}
	if req.tool == nil {
		return parsed
	}
	parsed.HeedsBreaker = req.is(protocol.ListTools) || req.is(protocol.Discover) && !mayDetach(req)
	switch mcp := req.tool.Upstream.MCP; req.tool {
	case mcp.Listing:
		parsed.Label = labelProtocol
	case mcp.Control:
		parsed.Label, parsed.Class = labelProtocol, limit.Control
		if req.call.Method == http.MethodGet || req.call.Method == protocol.Listen {
			parsed.Class = limit.Streams
		}
	}
	return parsed
}
