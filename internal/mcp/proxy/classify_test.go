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
