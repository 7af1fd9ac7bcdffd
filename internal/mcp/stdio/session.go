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

// maxHello bounds what a session id holds, since it travels in a header.
const maxHello = 1 << 10

// session is a session's id: a random part, when it began, and the parameters of its
// initialize. With those, any replica can initialize a new process for it.
// It is empty for a request that names no session.
type session string

var (
	gatewayInfo = jsontext.Value(`{"name":"toolgw","version":"1"}`)
	plainHello  = protocol.Object{
		{Name: "protocolVersion", Value: protocol.Quote(protocol.LastWithSessions)},
		{Name: "capabilities", Value: jsontext.Value("{}")},
		{Name: "clientInfo", Value: gatewayInfo},
	}
	// asking lists the capabilities that let a server ask its client something.
	asking = []string{"roots", "sampling", "elicitation"}
)

// newSession keeps as much of an initialize's parameters as fits.
func newSession(params protocol.Object, began stamp) session {
	name := rand.Text() + "-" + strconv.FormatInt(int64(began), 36)
	whole := params.Without("_meta")
	nameless := whole.With("clientInfo", gatewayInfo)
	essential := slices.DeleteFunc(whole.Object("capabilities"), func(m protocol.Member) bool { return !slices.Contains(asking, m.Name) })
	for _, hello := range []protocol.Object{whole, nameless, nameless.With("capabilities", essential.JSON())} {
		if text := hello.JSON(); len(text) <= maxHello {
			return session(name + "." + base64.RawURLEncoding.EncodeToString(text))
		}
	}
	return session(name)
}

// stamp is a time in microseconds.
type stamp int64

// began returns zero for a session of a gateway that did not date them yet.
func (s session) began() stamp {
	name, _, _ := strings.Cut(string(s), ".")
	_, digits, _ := strings.Cut(name, "-")
	began, _ := strconv.ParseInt(digits, 36, 64)
	return stamp(began)
}

// hello returns the parameters with which to initialize a process for the session.
func (s session) hello() protocol.Object {
	_, encoded, _ := strings.Cut(string(s), ".")
	text, _ := base64.RawURLEncoding.DecodeString(encoded) // and then it does not parse
	if hello, err := protocol.ParseObject(text); err == nil {
		return hello
	}
	return plainHello
}

// accepts reports whether the session's client can be sent a request.
func (s session) accepts(method string) bool {
	capability, _, _ := strings.Cut(method, "/")
	return !slices.Contains(asking, capability) || s.hello().Object("capabilities").Get(capability) != nil
}
