package test

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

func TestMCPCallWithACredentialInItsMetaIsNotQueued(t *testing.T) {
	t.Parallel()
	server := rig.NewMCPServer(t, rig.Stateless, nil)
	server.HTTP.Answer(rig.JSON(503, "{}"))
	g := rig.Start(t, rig.Config{URL: server.URL, Upstream: queuesAll + "protocol: mcp"})
	agent := rig.Connect(t, g.URL+"/api", rig.Stateless, nil)
	const secret = "5d672d79c15b13162d9279b0855cfba6"
	for i, c := range []struct {
		meta   mcp.Meta
		queued bool
	}{
		{mcp.Meta{"access_token": secret}, false},
		{mcp.Meta{"com.example/context": map[string]string{"api_key": secret}}, false},
		{mcp.Meta{"com.example/upstream": "Bearer " + secret}, false},
		{mcp.Meta{"toolgw/idempotency-key": secret, "toolgw/reason": "password: forgotten"}, true},
		{mcp.Meta{"traceparent": "00-" + secret + "-00f067aa0ba902b7-01", "claudecode/toolUseId": "toolu_01A09q90qw90lq917835lq9"}, true},
	} {
		result := agent.Send(t.Context(), &mcp.CallToolParams{Name: "refund", Arguments: rig.Args{"amount": i}, Meta: c.meta})
		if (result.Code == "queued") != c.queued {
			t.Errorf("with the _meta %v: got %+v, want queued to be %t", c.meta, result, c.queued)
		}
	}
}
