package stdio

import (
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// maxInitParams bounds the parameters in a session id, since it travels in a header.
const maxInitParams = 1 << 10

// session is a session's id. It holds a random part, the time when the session began, and the
// parameters of its initialize, with which any replica can initialize a new process for it.
// It is empty for a request that names no session.
type session string

var (
	gatewayInfo       = jsontext.Value(`{"name":"toolgw","version":"1"}`)
	defaultInitParams = protocol.Object{
		{Name: "protocolVersion", Value: protocol.Quote(protocol.LastWithSessions)},
		{Name: "capabilities", Value: jsontext.Value("{}")},
		{Name: "clientInfo", Value: gatewayInfo},
	}
	// askCapabilities lists the capabilities that let a server ask its client something.
	askCapabilities = []string{"roots", "sampling", "elicitation"}
)

// newSession returns a new id. If the parameters do not fit, it leaves out first the client's
// name, then the capabilities that a server cannot ask with, and then everything.
func newSession(params protocol.Object, began timestamp) session {
	name := rand.Text() + "-" + strconv.FormatInt(int64(began), 36)
	whole := params.Without("_meta")
	nameless := whole.With("clientInfo", gatewayInfo)
	essential := slices.DeleteFunc(whole.Object("capabilities"), func(m protocol.Member) bool { return !slices.Contains(askCapabilities, m.Name) })
	for _, kept := range []protocol.Object{whole, nameless, nameless.With("capabilities", essential.JSON())} {
		if text := kept.JSON(); len(text) <= maxInitParams {
			return session(name + "." + base64.RawURLEncoding.EncodeToString(text))
		}
	}
	return session(name)
}

// timestamp is a time in microseconds.
type timestamp int64

// began returns when the session began, or zero for an id that holds no time, as older versions
// of the gateway made them.
func (s session) began() timestamp {
	name, _, _ := strings.Cut(string(s), ".")
	_, digits, _ := strings.Cut(name, "-")
	began, _ := strconv.ParseInt(digits, 36, 64)
	return timestamp(began)
}

// initParams returns the parameters with which to initialize a process for the session.
func (s session) initParams() protocol.Object {
	_, encoded, _ := strings.Cut(string(s), ".")
	text, _ := base64.RawURLEncoding.DecodeString(encoded) // after an error, text does not parse
	if params, err := protocol.ParseObject(text); err == nil {
		return params
	}
	return defaultInitParams
}

// accepts reports whether the session's client can be sent a request.
func (s session) accepts(method string) bool {
	capability, _, _ := strings.Cut(method, "/")
	return !slices.Contains(askCapabilities, capability) || s.initParams().Object("capabilities").Get(capability) != nil
}
