package proxy

import (
	"net/http"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

func TestOnlyAResultThatNeedsAMarkIsRewritten(t *testing.T) {
	const (
		original  = `{ "a": 1 }`
		stateless = `{"_meta":{"` + protocol.MetaVersion + `":"` + protocol.Stateless + `"}}`
	)
	for name, test := range map[string]struct {
		answer   call.Answer
		params   string
		detached bool
		want     string
	}{
		"fresh":                         {params: "{}", want: original},
		"fresh and stateless":           {params: stateless, want: original},
		"fresh and detached":            {params: "{}", detached: true, want: original},
		"fresh, stateless and detached": {params: stateless, detached: true, want: `{"a":1,"resultType":"complete"}`},
		"replayed":                      {answer: call.Answer{Replayed: true}, params: "{}", want: `{"a":1,"_meta":{"toolgw/replayed":true}}`},
		"replayed and stateless":        {answer: call.Answer{Replayed: true}, params: stateless, want: `{"a":1,"_meta":{"toolgw/replayed":true},"resultType":"complete"}`},
		"from a fallback":               {answer: call.Answer{Fallback: call.FallbackURL}, params: "{}", want: `{"a":1,"_meta":{"toolgw/fallback":"url"}}`},
		"unknown":                       {answer: call.Answer{Outcome: call.Unknown}, params: "{}", want: `{"a":1,"_meta":{"toolgw/outcome":"unknown"}}`},
	} {
		req, err := described(t, parseConfig(t, "").Upstreams[0], `"id":1,"method":"resources/read","params":`+test.params)
		if err != nil {
			t.Fatal(err)
		}
		req.session.detached = test.detached
		reply := client.NewReply(http.StatusOK, protocol.Success(req.message.ID, []byte(original)))
		markReply(req, reply, test.answer)
		if got := string(reply.Response.Result); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
