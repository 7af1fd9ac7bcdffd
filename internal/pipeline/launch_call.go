package pipeline

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/call/model"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/recovery/resume"
)

// launchRole says how a call takes part in its launch.
type launchRole int

const (
	// roleStep is kept and replayed. roleModel is too, and may have a larger answer.
	roleStep launchRole = iota
	roleModel
	// roleSignIn is always live, since a kept token may have expired.
	roleSignIn
	// roleOutside is only fenced. It is for uploads of traces, and for MCP's lists, tasks and subscriptions.
	roleOutside
)

// mcpSteps are the MCP methods whose answers are kept.
var mcpSteps = []string{protocol.CallTool, "resources/read", "prompts/get"}

// launchCall is a call as package resume knows it.
type launchCall struct {
	role    launchRole
	request resume.Request
	like    idempotency.Likeness
	// caller is the gateway's own caller. launcher is the one whose launches fence each other, which is the
	// same unless the caller is anonymous.
	caller, launcher resume.Caller
	// owner adds the forwarded credentials to the caller.
	owner string
	// refreshes is the name of the sign-in whose refresh token the call sends, if any.
	refreshes string
}

// describeForLaunch asks the store only about a call that forwards a token.
func describeForLaunch(ctx context.Context, launches *resume.Launches, actions *idempotency.Actions, access *access) (launchCall, error) {
	c := access.call
	d := launchCall{caller: resume.Caller{Name: actions.Owner(&call.Call{Caller: c.Caller}), Run: c.Run, Launch: c.Launch}}
	tokens, refresh := resume.TokensIn(c.Header, c.Cookies), refreshToken(c)
	if refresh != "" {
		tokens = append(tokens, refresh)
	}
	signIns, err := launches.SignIns(ctx, d.caller, tokens)
	if err != nil {
		return d, err
	}
	if refresh != "" {
		d.refreshes = signIns[len(tokens)-1]
	}
	d.owner, d.launcher = actions.Owner(withSignIns(c, tokens, signIns)), d.caller
	if c.Caller.Anonymous { // strangers differ only in what they forward
		d.launcher.Name = d.owner
	}

	asked, ids := c, ""
	if model.Is(c) {
		d.role, asked, ids = roleModel, withoutTimes(c), string(model.UUIDs(c.Body.Bytes))
	}
	d.like = actions.Likeness(asked, access.tool, access.need != nil)
	d.request = resume.Request{Content: digest(d.owner, d.like.Content)}
	if ids += d.like.Keys; ids != "" {
		d.request.IDs = digest(d.request.Content, ids)
	}
	d.classify(access)
	return d, nil
}

// classify sets the call's role and kind.
func (d *launchCall) classify(access *access) {
	c, kind := access.call, guess.Kind(access.call.Guess)
	if kind == guess.None && d.like.Action == "" && c.Effect != call.Read { // its tool lets it be repeated, so the name can do no harm
		kind = guess.Of(c)
	}
	d.request.Kind = resume.Looks
	switch {
	case d.role == roleModel:
	case model.IsTrace(c), access.tool.Upstream.MCP != nil && !slices.Contains(mcpSteps, c.Method):
		d.role = roleOutside
	case d.like.Action == "" && (c.KeyOnly || kind == guess.SignsIn):
		d.role = roleSignIn
	case c.Effect == call.Read && !mustSendOnce(c, access.tool), !kind.Changes():
	case d.like.Action == "", d.like.ByContent && (kind != guess.None || c.Effect != call.Write) && access.need == nil:
		d.request.Kind = resume.Changes
	case d.like.ByContent:
		d.request.Kind, d.request.Name = resume.Guarded, d.like.Action
	default:
		d.request.Kind, d.request.Name = resume.Once, d.like.Action
	}
}

// digest returns a name for some texts, the first of which must be a keyed digest.
func digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write([]byte(strconv.Itoa(len(part)) + ":" + part))
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

func refreshToken(c *call.Call) string {
	var args struct {
		Token string `json:"refresh_token"`
	}
	if c.KeyOnly {
		_ = json.Unmarshal(c.Body.Args, &args, lenient) // then it has none
	}
	return args.Token
}

// withSignIns returns the call with the name of a sign-in in place of each token that came from one.
func withSignIns(c *call.Call, tokens, signIns []string) *call.Call {
	var pairs []string
	for i, name := range signIns {
		if name != "" {
			pairs = append(pairs, tokens[i], name)
		}
	}
	if pairs == nil {
		return c
	}
	replace, other := strings.NewReplacer(pairs...).Replace, *c
	other.Header, other.Cookies = mapHeader(c.Header, replace), mapTexts(c.Cookies, replace)
	return &other
}

// withoutTimes returns a model call without the dates, times and made-up ids in its body and its headers.
// It is returned as a read, because only its content matters, and naming a write's action reads the body again.
func withoutTimes(c *call.Call) *call.Call {
	other := *c
	other.Effect = call.Read
	other.Header = mapHeader(c.Header, func(value string) string { return string(model.Timeless([]byte(value))) })
	other.Body.Args = model.Timeless(c.Body.Args)
	return &other
}

func mapHeader(h http.Header, change func(string) string) http.Header {
	changed := make(http.Header, len(h))
	for name, values := range h {
		changed[name] = mapTexts(values, change)
	}
	return changed
}

func mapTexts(texts []string, change func(string) string) (changed []string) {
	for _, text := range texts {
		changed = append(changed, change(text))
	}
	return changed
}
