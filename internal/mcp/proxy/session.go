package proxy

import (
	"crypto/subtle"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// session is what an agent's session id stands for. The id holds all of it and is
// signed, so it works through any replica and needs no store.
type session struct {
	// id is the upstream's, or the gateway's own for a detached session.
	id string
	// detached is set if the gateway answered initialize itself. Requests then go
	// over links.
	detached bool
	// name tells it from all sessions of all callers and upstreams, on every replica.
	name string
}

const sessionTagSize = 16

// sign returns the id that the agent is given: kind, owner, tag and the inner id.
func (x *exchange) sign(s session) string {
	kind := "u"
	if s.detached {
		kind = "d"
	}
	owner := x.owner[:sessionTagSize]
	return kind + "." + owner + "." + x.sessionTag(kind, owner, s.id) + "." + s.id
}

func (x *exchange) sessionTag(kind, owner, id string) string {
	return x.keys.Name("mcp session", x.upstream.Name, kind, owner, id)[:sessionTagSize]
}

// openSession reads the request's session, if it has one.
func (x *exchange) openSession() *call.Problem {
	signed := x.transport.Get(protocol.SessionHeader)
	x.transport.Del(protocol.SessionHeader)
	if signed == "" || x.stateless() {
		return nil
	}
	parts := strings.SplitN(signed, ".", 4)
	if len(parts) != 4 || subtle.ConstantTimeCompare([]byte(parts[2]), []byte(x.sessionTag(parts[0], parts[1], parts[3]))) != 1 {
		// The status 404 tells a client to start a new session.
		return call.Refuse(call.NotFound, "This call was not sent, because its session is not one that this gateway began. Initialize a new one.")
	}
	// To the gateway, a client that has refreshed a forwarded opaque token is another caller.
	if parts[1] != x.owner[:sessionTagSize] {
		return call.Refuse(call.NotFound, "This call was not sent, because its session was begun with another credential. Initialize a new one.")
	}
	x.session = session{id: parts[3], detached: parts[0] == "d", name: parts[2]}
	return nil
}
