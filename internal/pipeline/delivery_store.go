package pipeline

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/forwarded"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/redact"
)

// Storable is a Target whose call can be kept, for the gateway to send later.
type Storable interface {
	// Store fills in the protocol's part of a stored call. If the call cannot be kept it says why, in words that
	// complete "It was not queued, because".
	Store(*delivery.Call) (whyNot string)
}

// storeCall returns a call as it is kept, or else why it cannot be, as Storable does.
func storeCall(access *access) (_ *delivery.Call, whyNot string) {
	c, rec := access.call, access.rec
	if rec.storable == nil || c.Body.Upload != nil {
		return nil, "its body is too large to keep"
	}
	stored := delivery.NewCall(c, access.latest().Authenticator.Store(c))
	if whyNot := rec.storable.Store(stored); whyNot != "" {
		return nil, whyNot
	}
	if where := credentialIn(c, access.tool, stored); where != "" {
		return nil, "it has a credential in " + where + ", and the gateway stores none"
	}
	return stored, whyNotLater(access.tool.Upstream)
}

// whyNotLater says why no call can go to an upstream once its agent has gone, or returns "".
func whyNotLater(u *config.Upstream) string {
	if u.OAuth != nil && u.OAuth.Exchange {
		return u.Name + " is called with a token that is exchanged for the agent's own, and the gateway stores none"
	}
	return ""
}

// credentialIn names a part of a call that holds a credential, or returns "". A password among the arguments is the
// call's content, and does not count.
func credentialIn(c *call.Call, tool *config.Tool, stored *delivery.Call) string {
	holdsToken := func(token string) bool {
		return token != "" && (bytes.Contains(c.Body.Bytes, []byte(token)) || bytes.Contains(stored.Body, []byte(token)) || strings.Contains(c.Path, token))
	}
	others := c.Header.Clone()
	delete(others, "Cookie") // those of load balancers are none
	switch {
	case len(c.Cookies) > 0 || forwarded.In(http.Header{"Cookie": c.Header["Cookie"]}, false) != nil:
		return "a cookie"
	case hasCredential(others, tool.Redact.Headers), valuesHaveCredential(others):
		return "a header"
	case stored.MCP && metaHasCredential(stored.Body):
		return "its _meta"
	case queryHasCredential(c.Query, tool.Redact.Query):
		return "its query"
	case redact.PathSecrets(c.Path) != nil:
		return "its path"
	case c.KeyOnly, !c.Caller.Anonymous && (holdsToken(c.Credential.Token) || slices.ContainsFunc(c.Credential.Spare, holdsToken)):
		return "its content"
	default:
		return ""
	}
}

// plainRedactor masks what is a secret under any config. The gateway's own may also mask personal data.
var plainRedactor = redact.New(redact.Options{})

func showsCredential(text string) bool { return plainRedactor.Text(text) != text }

// valuesHaveCredential finds a credential in a header whose name does not give it away.
func valuesHaveCredential(h http.Header) bool {
	for _, values := range h {
		if slices.ContainsFunc(values, showsCredential) {
			return true
		}
	}
	return false
}

// metaHasCredential finds a credential inside a member of the _meta of a tools/call. The gateway's own members have none.
func metaHasCredential(params []byte) bool {
	var parsed struct {
		Meta map[string]jsontext.Value `json:"_meta"`
	}
	_ = json.Unmarshal(params, &parsed, lenient) // its adapter has parsed it
	for name, value := range parsed.Meta {
		if !strings.HasPrefix(name, "toolgw/") && showsCredential(string(value)) {
			return true
		}
	}
	return false
}

// queryHasCredential also counts the fields that the config redacts.
func queryHasCredential(query string, redacted []string) bool {
	for field := range strings.SplitSeq(query, "&") {
		name, _, _ := strings.Cut(field, "=")
		name, _ = url.QueryUnescape(name) // empty if it is malformed
		isSecret := redact.IsSecretName(name) && !idempotency.IsKeyArgument([]byte(name))
		if field != "" && (isSecret || slices.Contains(redacted, name) || slices.Contains(redacted, "*")) {
			return true
		}
	}
	return showsCredential("?" + query)
}

// newDelivery describes a call that may be sent until life has passed.
func newDelivery(access *access, life time.Duration) delivery.Delivery {
	c, request, deliveries := access.call, access.rec.request(), access.latest().Deliveries
	return delivery.Delivery{
		ID: c.ID, Issuer: request.Issuer, Agent: request.Agent, User: request.User, Run: request.Run, Launch: request.Launch,
		Upstream: c.Upstream, Tool: request.Tool, Method: request.Method, Path: request.Path, Summary: redact.Summary(access.rec.toldArgs(), request.Query),
		Scope: deliveries.ScopeOfCall(c), Ordered: access.tool.QueueFor > 0,
		Listed: access.tool.Name, Expires: deliveries.Now().Add(life),
	}
}
