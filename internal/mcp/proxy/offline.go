package proxy

import (
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// DescribeCall fills in a tools/call as the gateway would, but asks no server. Its
// effect is therefore write. r gives only the headers.
func DescribeCall(r *http.Request, c *call.Call, cfg *config.Config, u *config.Upstream, tool string, args jsontext.Value) (*config.Tool, *call.Problem) {
	params := protocol.Object{{Name: "name", Value: protocol.Quote(tool)}}
	if len(args) > 0 {
		params = params.With("arguments", args)
	}
	if problem := httpio.Admit(r, c, cfg, u); problem != nil {
		return nil, problem
	}
	splitHeader(c.Header)
	x := &exchange{inbound: &inbound{Pipeline: &pipeline.Pipeline{Config: cfg}, r: r, upstream: u}}
	if err := x.parse(protocol.Request(ownID(), protocol.CallTool, params).Raw); err != nil {
		return nil, httpio.BadRequest(err)
	}
	x.message = x.messages[0]
	if err := x.describeMessage(c); err != nil {
		return nil, httpio.BadRequest(err)
	}
	return x.tool, nil
}

// AsResult returns the result of a tool that answers with body: body itself if it
// has content, else its text and, for an object, its structure.
func AsResult(body []byte, isError bool) []byte {
	result, _ := protocol.ParseObject(body)
	if structured := result; result.Get("content").Kind() != '[' {
		if result = textResult(string(body)); structured != nil {
			result = result.With("structuredContent", structured.JSON())
		}
	}
	if isError {
		result = result.With("isError", jsontext.Value("true"))
	}
	return result.JSON()
}
