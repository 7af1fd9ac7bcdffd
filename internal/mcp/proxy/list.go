package proxy

import (
	"cmp"
	"context"
	"net/url"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

var repeatSchema = jsontext.Value(`{"type":"string","description":"Leave this out, ` +
	`unless an earlier answer gave you a value for it and you mean to do the same action a second time."}`)

// filterTools leaves in a page of tools/list those that the caller could be allowed
// to call. own says that the page is the upstream's answer to this request.
func (x *exchange) filterTools(ctx context.Context, page protocol.Object, own bool) protocol.Object {
	tools := page.List("tools")
	known, err := x.newCatalog(ctx, tools)
	if own && err == nil && x.message.Params.Text("cursor") == "" && nextCursor(page) == nil {
		x.catalogs.Add(x.catalogKey(), known)
	} else {
		x.catalogs.Remove(x.catalogKey())
	}
	if x.upstream.Observe {
		return page
	}
	var shown []jsontext.Value
	for _, raw := range tools {
		definition, _ := protocol.ParseObject(raw)
		name := definition.Text("name")
		// A description that cannot be checked against its pin must not reach a model.
		if err != nil || known.tools[name].changed {
			continue
		}
		tool := x.upstream.Tool(name)
		effect := cmp.Or(tool.Effect, known.tools[name].effect)
		if !x.mayUse(ctx, name, tool, effect) {
			continue
		}
		if (effect == call.Write || tool.EffectOf != nil) && tool.Dedupe.By == config.ByContent && tool.Dedupe.Repeat != config.RepeatNever {
			raw = advertiseRepeat(definition)
		}
		shown = append(shown, raw)
	}
	page = page.With("tools", protocol.List(shown...))
	if x.stateless() || page.Get("cacheScope") != nil {
		page = page.With("cacheScope", protocol.Quote("private"))
	}
	if x.stateless() && page.Get("ttlMs") == nil {
		page = page.With("ttlMs", jsontext.Value("0"))
	}
	return page
}

func (x *exchange) mayUse(ctx context.Context, name string, tool *config.Tool, effect call.Effect) bool {
	c := *x.call
	c.Method, c.Tool, c.Path, c.Effect = protocol.CallTool, cmp.Or(tool.Name, name), "/"+url.PathEscape(name), effect
	if c.Via != "" {
		c.ViaTool = x.prefix + name
	}
	if problem := x.Revocations.Check(ctx, &c); problem != nil && problem.Code == call.Revoked {
		return false
	}
	return authz.MayUse(x.Config.Rules, &c, tool)
}

func advertiseRepeat(definition protocol.Object) jsontext.Value {
	schema := definition.Object("inputSchema")
	if schema == nil {
		return definition.JSON()
	}
	properties := schema.Object("properties").With(repeatArgument, repeatSchema)
	return definition.With("inputSchema", schema.With("properties", properties.JSON()).JSON()).JSON()
}
