package httpio

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// MaxName is the most bytes in an idempotency key, the id of a run or a launch, or a model's name.
const MaxName = 255

// Route returns the upstream that a request is for, or nil, and its escaped path
// below the mount.
func Route(cfg *config.Config, r *http.Request) (*config.Upstream, string) {
	path := EscapedPath(r)
	for _, u := range cfg.Upstreams {
		if rest, ok := Below(path, u.Mount); ok {
			return u, rest
		}
	}
	return nil, path
}

// Below returns the part of a path that follows the whole segments of base.
func Below(path, base string) (string, bool) {
	rest, ok := strings.CutPrefix(path, base)
	return rest, ok && (rest == "" || rest[0] == '/')
}

// EscapedPath returns the path of a request, and keeps every escape that the agent wrote.
// URL.EscapedPath starts again from the decoded path if one byte is unescaped that should
// not be, which turns %2F into a slash.
func EscapedPath(r *http.Request) string {
	if r.URL.RawPath == "" {
		return r.URL.EscapedPath()
	}
	var b strings.Builder
	for _, c := range []byte(r.URL.RawPath) {
		if c <= ' ' || c >= 0x7f || strings.IndexByte("\"#<>\\^`{|}", c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

// NewCall returns what is known of a call before its caller is authenticated.
func NewCall(r *http.Request, upstream *config.Upstream, path string) *call.Call {
	c := &call.Call{
		ID: call.NewID("call"), Time: time.Now(), Method: r.Method, Path: cmp.Or(path, "/"), Query: r.URL.RawQuery,
		Run: call.TrimName(r.Header.Get(RunHeader)), Model: r.Header.Get(ModelHeader), Repeat: r.Header.Get(RepeatHeader),
		Launch: call.TrimName(r.Header.Get(LaunchHeader)), Reason: reasonOf(r.Header),
	}
	if upstream != nil {
		c.Upstream, c.Credential.Upstream = upstream.Name, upstream.Name
	}
	c.Credential.Header = r.Header
	c.Credential.Listener, _ = r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if ProxiedOf(r) != nil {
		c.Credential.Token, c.Credential.Proxy = proxyToken(r.Header), true
		c.Credential.Dedicated = c.Credential.Token != ""
	} else if values := r.Header[TokenHeader]; values != nil {
		c.Credential.Token, _ = Bearer(values[0])
		c.Credential.Dedicated = true
	} else if token, ok := Bearer(r.Header.Get("Authorization")); ok {
		c.Credential.Token = token
	}
	return c
}

// reasonOf returns the agent's reason. Many clients refuse a header that has a line break or is not
// ASCII, so the reason may be encoded as in RFC 2047.
func reasonOf(h http.Header) string {
	sent := h.Get(ReasonHeader)
	decoded, _ := new(mime.WordDecoder).DecodeHeader(sent) // empty if its charset is not known
	return cmp.Or(decoded, sent)
}

// Bearer returns a header's value without the Bearer scheme, and whether it had it.
func Bearer(value string) (string, bool) {
	if scheme, token, ok := strings.Cut(value, " "); ok && strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token), true
	}
	return value, false
}

// Admit checks everything of an authenticated request but its body, and fills in the call's Header,
// Traits and Key. It removes from the call's Query the fields that will not be sent.
func Admit(r *http.Request, c *call.Call, cfg *config.Config, upstream *config.Upstream) *call.Problem {
	if problem := checkSite(r, cfg); problem != nil {
		return problem
	}
	if needsTunnel(r) {
		return BadRequest(errors.New("the gateway cannot check what passes through a tunnel, so it refuses " +
			"WebSocket, SPDY and CONNECT; use plain requests"))
	}
	if namesAnotherHost(r, cfg) && !c.Credential.Proxy {
		return BadRequest(errors.New("its request line names another host, and the gateway is not a forward proxy; " +
			"use the gateway's address as the base URL, or have an operator set `proxy`, or add that name to `hosts` if it is the gateway's own"))
	}
	if upstream == nil {
		return call.Refuse(call.NotFound, "This call was not sent, because no upstream is mounted at its path. "+
			"The path must begin with an upstream's mount, which is /NAME unless the config says otherwise.")
	}
	setForwarded(r, c, upstream)
	c.Traits = upstream.Traits(c)
	if ProxiedOf(r) != nil && cfg.GuardsOthers() && !upstream.IsOther() {
		c.AsOther = call.AsOther{Upstream: config.OtherName(r.URL), Path: cmp.Or(EscapedPath(r), "/")}
	}

	key, err := idempotencyKey(r.Header)
	if err != nil {
		return BadRequest(err)
	}
	c.Key = key
	if max(len(c.Run), len(c.Launch), len(c.Model)) > MaxName {
		return BadRequest(fmt.Errorf("%s, %s or %s is longer than %d bytes", RunHeader, LaunchHeader, ModelHeader, MaxName))
	}
	if upstream.AwaitsRun(c) {
		return nil
	}
	_, problem := upstream.CallerHeaders.Fill(c) // now, so that nobody is asked to approve a call that cannot be sent
	return problem
}

// needsTunnel reports whether a request makes no sense as plain HTTP. Any other Upgrade,
// such as h2c or TLS/1.2, is only an offer, and is dropped with the hop-by-hop headers.
func needsTunnel(r *http.Request) bool {
	offer := strings.ToLower(strings.Join(r.Header["Upgrade"], ","))
	return r.Method == http.MethodConnect || strings.Contains(offer, "websocket") || strings.Contains(offer, "spdy")
}

func idempotencyKey(h http.Header) (string, error) {
	values := h["Idempotency-Key"]
	if values == nil {
		values = h["X-Idempotency-Key"]
	}
	if values == nil {
		return "", nil
	}
	key := values[0]
	if slices.ContainsFunc(values, func(v string) bool { return v != key }) {
		return "", errors.New("it has two different idempotency keys")
	}
	if len(key) >= 2 && key[0] == '"' && key[len(key)-1] == '"' {
		key = quotedPair.Replace(key[1 : len(key)-1])
	}
	if len(key) > MaxName {
		return "", fmt.Errorf("its idempotency key is longer than %d bytes", MaxName)
	}
	return key, nil
}

var quotedPair = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
