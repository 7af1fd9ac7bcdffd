package stdio

import (
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcpwire"
)

// maxHello bounds what a session id holds, since it travels in a header.
const maxHello = 1 << 10

// session is a session's id: a random part, and the parameters of its initialize.
// With them any replica can initialize a new process, so nothing is kept of it.
// It is empty for a request that names no session.
type session string

var (
	gatewayInfo = jsontext.Value(`{"name":"toolgw","version":"1"}`)
	plainHello  = mcpwire.Object{
		{Name: "protocolVersion", Value: mcpwire.Quote(mcpwire.LastWithSessions)},
		{Name: "capabilities", Value: jsontext.Value("{}")},
		{Name: "clientInfo", Value: gatewayInfo},
	}
	// asking lists the capabilities that let a server ask its client something.
	asking = []string{"roots", "sampling", "elicitation"}
)

// newSession keeps as much of an initialize's parameters as fits.
func newSession(params mcpwire.Object) session {
	whole := params.Without("_meta")
	nameless := whole.With("clientInfo", gatewayInfo)
	essential := slices.DeleteFunc(whole.Object("capabilities"), func(m mcpwire.Member) bool { return !slices.Contains(asking, m.Name) })
	for _, hello := range []mcpwire.Object{whole, nameless, nameless.With("capabilities", essential.JSON())} {
		if text := hello.JSON(); len(text) <= maxHello {
			return session(rand.Text() + "." + base64.RawURLEncoding.EncodeToString(text))
		}
	}
	return session(rand.Text())
}

// hello returns the parameters with which to initialize a process for the session.
func (s session) hello() mcpwire.Object {
	_, encoded, _ := strings.Cut(string(s), ".")
	text, _ := base64.RawURLEncoding.DecodeString(encoded) // and then it does not parse
	if hello, err := mcpwire.ParseObject(text); err == nil {
		return hello
	}
	return plainHello
}

// accepts reports whether the session's client can be sent a request.
func (s session) accepts(method string) bool {
	capability, _, _ := strings.Cut(method, "/")
	return !slices.Contains(asking, capability) || s.hello().Object("capabilities").Get(capability) != nil
}
