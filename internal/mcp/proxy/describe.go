package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// The gateway's own names in a request.
const (
	metaKey        = "toolgw/idempotency-key"
	metaRun        = "toolgw/run"
	repeatArgument = "toolgw_repeat"
)

// plumbing lists the requests that keep a connection working. Like notifications
// and responses, they reach no data, so no rule judges them.
var plumbing = []string{
	protocol.Initialize, protocol.Discover, protocol.Listen, "ping", "logging/setLevel",
}

type folderKey struct{}

// InFolder returns a handler whose MCP calls come from a working folder, which takes the
// place of their caller's issuer. Equal calls from two folders are then two actions.
func InFolder(folder string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), folderKey{}, folder)))
	})
}

// labelProtocol is the metric label of the messages that name no tool and reach no data.
const labelProtocol = "(protocol)"

// Destination implements pipeline.Target. Only the body says whether a message is a call,
// or a reply that a running call is waiting for.
func (x *exchange) Destination() *config.Upstream { return nil }

// Parse implements pipeline.Target.
func (x *exchange) Parse(c *call.Call) (pipeline.Parsed, *call.Problem) {
	tool, problem := x.describe(c)
	parsed := pipeline.Parsed{Tool: tool}
	switch {
	case tool == nil:
	case tool == tool.Upstream.MCP.Listing:
		parsed.Label = labelProtocol
	case tool == tool.Upstream.MCP.Plumbing:
		parsed.Label, parsed.Class = labelProtocol, limit.Plumbing
		if c.Method == http.MethodGet || c.Method == protocol.Listen {
			parsed.Class = limit.Streams
		}
	case problem == nil && x.is(protocol.CallTool):
		parsed.ResultMayComeLater = x.checkTasks(c)
		if x.needsCatalog() {
			parsed.Resolver = x
		}
	}
	return parsed, problem
}

func (x *exchange) describe(c *call.Call) (*config.Tool, *call.Problem) {
	if problem := cmp.Or(httpio.CheckOrigin(x.r, x.Config), httpio.Admit(x.r, c, x.Config, x.upstream)); problem != nil {
		return nil, problem
	}
	if !servedAt(x.upstream, x.path) {
		return nil, call.Refusef(call.NotFound, "This call was not sent, because this MCP server's path is %s.", cmp.Or(x.upstream.Mount, "/"))
	}
	if problem := x.read(); problem != nil {
		return nil, problem
	}
	x.transport, x.out.batch = splitHeader(c.Header), x.batch
	if folder, ok := x.r.Context().Value(folderKey{}).(string); ok {
		c.Caller.Issuer = "folder:" + folder
	}
	x.owner = x.Actions.Caller(c)
	c.Effect, c.Path, x.tool = call.Read, "/", x.upstream.MCP.Plumbing
	if problem := x.joinLegacy(); problem != nil {
		return x.tool, problem
	}
	if x.messages != nil {
		x.message = x.messages[x.index]
		if err := x.describeMessage(c); err != nil {
			x.code = protocol.InvalidParams
			return x.tool, httpio.BadRequest(err)
		}
	}
	if problem := x.openSession(); problem != nil {
		return x.tool, problem
	}
	if x.transport[protocol.LastEventHeader] != nil {
		x.resumes = bookmarksFor(x).open(x.transport, x.r.Method)
	}
	x.track()
	if x.upstream.Merged() {
		if problem := x.describeMerged(c); problem != nil {
			return x.tool, problem
		}
	}
	if x.is(protocol.CallTool) {
		x.out.keepAlive()
	}
	return x.tool, nil
}

// servedAt accepts the mount, and below it the last segment of the server's own
// path: people who change a URL's host tend to keep its /mcp.
func servedAt(u *config.Upstream, below string) bool {
	below = strings.Trim(below, "/")
	return below == "" || below == "mcp" || below == strings.Trim(u.URL.Path, "/") || below == path.Base(u.URL.Path)
}

func (x *exchange) describeMessage(c *call.Call) error {
	m := x.message
	meta := m.Params.Object("_meta")
	c.Method, c.Run, c.Key = cmp.Or(m.Method, "response"), cmp.Or(c.Run, meta.Text(metaRun)), cmp.Or(meta.Text(metaKey), c.Key)
	c.Header.Set("Content-Type", "application/json")
	switch key := meta.Get(metaKey); key.Kind() {
	case 0, 'n', '"':
	case '0':
		c.Key = string(key)
	default:
		return errors.New("its " + metaKey + " is not a string")
	}
	if max(len(c.Run), len(c.Key), len(c.Method)) > httpio.MaxName {
		return fmt.Errorf("its method, run or key is longer than %d bytes", httpio.MaxName)
	}
	if m.Method == protocol.CallTool {
		return x.describeCall(c)
	}
	// What a person typed in answer to the server is no business of the log's.
	if m.Method != "" {
		c.Body.Args = m.Params.Without("_meta", "inputResponses").JSON()
		c.Body.Bytes = c.Body.Args
	}
	if m.Method == protocol.ListTools {
		x.tool = x.upstream.MCP.Listing
	} else if m.IsRequest() && !slices.Contains(plumbing, m.Method) {
		x.tool = x.upstream.MCP.Other
	}
	return nil
}

func (x *exchange) describeCall(c *call.Call) error {
	params := x.message.Params
	name := params.Text("name")
	if name == "" || len(name) > httpio.MaxName {
		return fmt.Errorf("its tool's name is missing, or longer than %d bytes", httpio.MaxName)
	}
	x.tool = x.upstream.Tool(name)
	c.Tool, c.Path, c.Effect = cmp.Or(x.tool.Name, name), "/"+url.PathEscape(name), call.Write

	c.Operation = call.Operation{Protocol: call.MCP, Names: []string{name}, IsTool: true}
	switch c.Body.Args = params.Get("arguments"); params.Get("arguments").Kind() {
	case 0, 'n':
		c.Body.Args = []byte("{}")
	case '{':
		if arguments := params.Object("arguments"); arguments.Get(repeatArgument) != nil {
			c.Repeat, c.Body.Args = arguments.Text(repeatArgument), arguments.Without(repeatArgument).JSON()
			x.message = x.message.With("params", params.With("arguments", c.Body.Args).JSON())
		}
	default:
		return errors.New("its arguments are not an object")
	}
	c.Body.Bytes = c.Body.Args
	return nil
}

// checkTasks keeps a result that the policy judges from being delivered by a task, which
// would bypass the rules. It reports whether the server may still answer with a task.
func (x *exchange) checkTasks(c *call.Call) bool {
	if !x.takesTask() || !authz.JudgesAnswer(x.Config.Rules, x.tool, expr.For(c).Without("effect")) {
		return x.takesTask()
	}
	if x.asksForTask() {
		c.Malformed = errors.New("the policy judges this tool's results, which a task would deliver unjudged; call it without a task")
	} else if !x.upstream.Observe {
		x.declineTasks()
	}
	return x.takesTask()
}

// needsCatalog reports whether the server's own word on the tool is needed.
func (x *exchange) needsCatalog() bool {
	u, tool := x.upstream, x.tool
	settled := tool.Effect != "" || tool.EffectOf != nil
	return (!settled || u.MCP.Pin) && (tool != u.Unlisted || !u.DenyUnlisted)
}

// Resolve implements pipeline.Resolver. It adds what the server says of the tool.
func (x *exchange) Resolve(c *call.Call, breaker *call.Problem) (asked call.Result, _ *call.Problem) {
	u, name := x.upstream, x.message.Params.Text("name")
	known, asked := x.catalog(breaker == nil)
	definition, listed := known.tools[name]
	if listed {
		c.Effect = definition.effect
	}
	switch {
	case !u.MCP.Pin || u.Observe:
		return asked, nil
	case breaker != nil && !listed:
		return asked, breaker
	default:
		return asked, known.checkPinned(u, name)
	}
}
