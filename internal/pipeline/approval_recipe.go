package pipeline

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/redact"
)

// recipe is stored with a request that has a watched object. With it the gateway can read that object
// again, and make the request's successor, while the agent is away. It holds no credential.
type recipe struct {
	// Request is nil if the object was read with a credential of the agent's. It is not read without
	// one, because the tool could answer with another view of it, which would look like a change.
	Request *call.Side `json:"request,omitempty"`
	// Select is the watch's select, and Call has only what that reads.
	Select string    `json:"select,omitempty"`
	Call   *keptCall `json:"call,omitempty"`
	// Notice describes the call to a webhook.
	Notice notify.Data `json:"notice"`
}

// newRecipe returns the recipe for an object that was read for c.
func newRecipe(c *call.Call, seen watched, redactor *redact.Redactor, notice notify.Data) recipe {
	request, r := *seen.request, recipe{Notice: notice, Call: &keptCall{}}
	if s := seen.selection; s != nil {
		r.Select, r.Call = s.String(), keep(c, "")
		r.Call.Header = config.WithoutCredentials(c.Header)
		if !s.Reads("headers") {
			r.Call.Header = nil
		}
		if !s.Reads("query", "query_text") {
			r.Call.Query = ""
		}
		if !s.Reads("args", "body") {
			r.Call.Args = nil
		}
	}
	if request.From == "" {
		request.Header = forWatching(c.Header)
		maps.Copy(request.Header, seen.request.Header)
	}
	oauth, queries := seen.tool.Upstream.OAuth, "?"+request.Query+"&"+r.Call.Query
	if oauth != nil && oauth.Exchange || request.From == "" && len(c.Cookies) > 0 ||
		hasCredential(request.Header, seen.tool.Redact.Headers) || redactor.Text(queries) != queries {
		return recipe{}
	}
	r.Request = &request
	return r
}

// hasCredential also counts the headers that the config redacts.
func hasCredential(h http.Header, redacted []string) bool {
	return len(config.WithoutCredentials(h)) < len(h) || slices.ContainsFunc(redacted, func(name string) bool { return name == "*" || h.Get(name) != "" })
}

// open reads a request's stored recipe, which may be nil. If its object cannot be read again, why says so.
func (w watcher) open(stored jsontext.Value, t *approval.Ticket) (how recipe, _ *config.Watch, why string) {
	if stored == nil {
		return how, nil, "the request was stored without a way to read it again"
	}
	if err := json.Unmarshal(stored, &how, lenient); err != nil || how.Request == nil {
		return how, nil, "that takes a credential which is not stored with a request"
	}
	watch := how.watch(w.config, t.Upstream)
	if watch == nil {
		return how, nil, "its tool's approval.watch has changed"
	}
	return how, watch, ""
}

// readAgain reads a request's object by what open has returned.
func (w watcher) readAgain(ctx context.Context, t *approval.Ticket, how recipe, watch *config.Watch) (watched, *unread) {
	ctx, cancel := context.WithTimeout(ctx, rereadTime)
	defer cancel()
	return w.read(ctx, watch, sideCall{kind: call.Watch, request: how.Request, about: t.CallID, run: t.Origin.Run}, how.Call.variables())
}

// watch returns the watch of a config by which the object can be read again, or nil if that config
// would bind something else.
func (r recipe) watch(cfg *config.Config, upstream string) *config.Watch {
	tool := (&keptCall{Upstream: upstream, Tool: r.Request.Of}).tool(cfg)
	if tool == nil || tool.Approval.Watch == nil || selectSource(tool.Approval.Watch.Select) != r.Select {
		return nil
	}
	return tool.Approval.Watch
}

func selectSource(selects *expr.Value) string {
	if selects == nil {
		return ""
	}
	return selects.String()
}
