package proxy

import (
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

func TestWhatAReplyProvesOfAWrite(t *testing.T) {
	req, err := described(t, parseConfig(t, "").Upstreams[0], `"id":1,"method":"tools/call","params":{"name":"pay"}`)
	if err != nil {
		t.Fatal(err)
	}
	success := func(result string) *protocol.Message { return protocol.Success(req.message.ID, []byte(result)) }
	failure := func(code int) *protocol.Message { return protocol.Failure(req.message.ID, code, "no", nil) }
	for name, test := range map[string]struct {
		status   int
		response *protocol.Message
		outcome  call.Outcome
		faulty   bool
	}{
		"a result":                         {200, success(`{"content":[]}`), call.Done, false},
		"the tool's error":                 {200, success(`{"isError":true}`), call.Failed, false},
		"a request for input":              {200, success(`{"resultType":"input_required"}`), call.NotRun, false},
		"a result that is no object":       {200, success(`null`), call.Unknown, true},
		"invalid params":                   {200, failure(protocol.InvalidParams), call.Failed, false},
		"an internal error":                {200, failure(protocol.InternalError), call.Unknown, true},
		"an error of the server's own":     {200, failure(-32000), call.Unknown, false},
		"a 400":                            {400, nil, call.Failed, false},
		"a 400 with an internal error":     {400, failure(protocol.InternalError), call.Unknown, false},
		"a 500":                            {500, nil, call.Unknown, true},
		"a redirect that keeps the method": {307, nil, call.NotRun, false},
		"a redirect that may follow work":  {303, nil, call.Unknown, true},
	} {
		reply := client.NewReply(test.status, test.response)
		if got := classify(req, reply); got.Outcome != test.outcome || got.Faulty != test.faulty {
			t.Errorf("%s: got %s with faulty = %t, want %s and %t", name, got.Outcome, got.Faulty, test.outcome, test.faulty)
		}
		// A fallback's or a member's reply loses its HTTP status, but must prove the same.
		if got := classify(req, withoutHTTPRefusal(reply, req.message)); got.Outcome != test.outcome {
			t.Errorf("%s, from a fallback: got %s, want %s", name, got.Outcome, test.outcome)
		}
	}
}

func TestErrorsThatProveNothing(t *testing.T) {
	const failed, unknown = call.Failed, call.Unknown
	for _, test := range []struct {
		status int
		body   string
		// These are the outcomes by default, and with is_error: unknown.
		want [2]call.Outcome
	}{
		{200, `"id":1,"result":{"isError":true,"content":[{"type":"text","text":"no"}]}`, [2]call.Outcome{failed, unknown}},
		{200, `"id":1,"result":{"isError":true,"content":[{"type":"text","text":"no"},{"type":"text","text":"ReadTimeout"}]}`, [2]call.Outcome{unknown, unknown}},
		{200, `"id":1,"result":{"isError":true,"content":[],"structuredContent":{"error":"ECONNRESET"}}`, [2]call.Outcome{unknown, unknown}},
		{200, `"id":1,"result":{"content":[{"type":"text","text":"timed out"}]}`, [2]call.Outcome{call.Done, call.Done}},
		{200, `"id":1,"error":{"code":-32602,"message":"timeout must be positive"}`, [2]call.Outcome{failed, unknown}},
		{200, `"id":1,"error":{"code":-32601,"message":"no"}`, [2]call.Outcome{failed, unknown}},
		{200, `"id":1,"error":{"code":-32602,"message":"no","data":"socket hang up"}`, [2]call.Outcome{unknown, unknown}},
		{400, `"id":1,"error":{"code":-32602,"message":"no"}`, [2]call.Outcome{failed, unknown}},
		{400, `"id":1,"error":{"code":-32602,"message":"Invalid tools/call result"}`, [2]call.Outcome{unknown, unknown}},
		{400, `"id":1,"error":{"code":-32022,"message":"no such version"}`, [2]call.Outcome{failed, failed}},
		{400, `"id":null,"error":{"code":-32000,"message":"no session"}`, [2]call.Outcome{failed, failed}},
		{404, `"id":1,"error":{"code":-32600,"message":"the session timed out"}`, [2]call.Outcome{failed, failed}},
	} {
		for i, settings := range []string{"", "is_error: unknown"} {
			req, _ := described(t, parseConfig(t, settings).Upstreams[0], `"id":1,"method":"tools/call","params":{"name":"pay"}`)
			response, err := protocol.Parse([]byte("{" + test.body + "}"))
			if err != nil {
				t.Fatal(err)
			}
			reply := client.NewReply(test.status, response)
			own, fallback := classify(req, reply), classify(req, withoutHTTPRefusal(reply, req.message))
			if own.Outcome != test.want[i] || fallback.Outcome != test.want[i] {
				t.Errorf("%d %s with %q: got %s, and %s from a fallback, want %s", test.status, test.body, settings, own.Outcome, fallback.Outcome, test.want[i])
			}
		}
	}
}
