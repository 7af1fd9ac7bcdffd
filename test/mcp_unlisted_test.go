package test

import (
	"context"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

// mcpUnlistedScenarios use a server's resources and prompts under each config.
func mcpUnlistedScenarios() (scenarios []mcpScenario) {
	for _, c := range []struct {
		upstream                  string
		resources, prompts, other bool
	}{
		{"", true, true, true},
		{"tools: {status: {}}", false, false, false},
		{"tools: {status: {}}, methods: [resources/*]", true, false, false},
		{"tools: {status: {}}, methods: [prompts/*, acme/export, notifications/acme]", false, true, true},
		{"tools: {status: {}}, unlisted: allow", true, true, true},
		{"tools: {status: {}}, mode: observe", true, true, true},
	} {
		name := "resources and prompts with " + strings.ReplaceAll(c.upstream, "/", " ")
		scenarios = append(scenarios, mcpScenario{name: name, upstream: c.upstream, run: func(p *mcpPeers) {
			p.server.SDK.AddResource(&mcp.Resource{URI: "file:payroll", Name: "payroll"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
				return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "words"}}}, nil
			})
			p.server.SDK.AddPrompt(&mcp.Prompt{Name: "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
				return &mcp.GetPromptResult{}, nil
			})
			agent := p.connect(nil)
			if list, err := agent.ListResources(p.Context(), nil); err != nil || len(list.Resources) > 0 != c.resources {
				p.Errorf("listing resources: %+v, %v", list, err)
			}
			if list, err := agent.ListPrompts(p.Context(), nil); err != nil || len(list.Prompts) > 0 != c.prompts {
				p.Errorf("listing prompts: %+v, %v", list, err)
			}
			p.initialize()
			for _, r := range []struct {
				method, params string
				allowed        bool
			}{
				{"resources/read", `{"uri":"file:payroll"}`, c.resources},
				{"resources/subscribe", `{"uri":"file:payroll"}`, c.resources},
				{"completion/complete", `{"ref":{"type":"ref/resource","uri":"file:payroll"}}`, c.resources},
				{"completion/complete", `{"ref":{"type":"ref/prompt","name":"greet"}}`, c.prompts},
				{"completion/complete", `{"ref":{"type":"ref/prompt","Type":"ref/resource"}}`, c.resources && c.prompts},
				{"prompts/get", `{"name":"greet"}`, c.prompts},
				{"acme/export", `{}`, c.other},
			} {
				before := p.received(r.method)
				reply := p.post(p.message(1, r.method, r.params))
				rig.Equal(p, r.method+r.params+" is sent", p.received(r.method) > before, r.allowed)
				rig.Equal(p, r.method+r.params+" is denied", strings.Contains(reply.Body, `"code":"denied"`), !r.allowed)
			}
			if reply := p.post(`{"jsonrpc":"2.0","method":"notifications/acme"}`); !c.other {
				reply.WantFresh(http.StatusAccepted)
			}
			rig.Equal(p, "an unknown notification is sent", p.received("notifications/acme") > 0, c.other)
			if p.era == rig.Stateless {
				p.server.HTTP.Answer(rig.JSON(http.StatusBadRequest, "{}"))
				p.post(p.message(2, protocol.Listen, `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["file:watched"]}}`))
				rig.Equal(p, "the subscription is sent", p.received("toolsListChanged") > 0, true)
				rig.Equal(p, "its resource is sent", p.received("file:watched") > 0, c.resources)
			}
		}})
	}
	return scenarios
}
