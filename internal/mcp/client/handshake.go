package client

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	// StartTime is how long a server may take to start. A command may have to download it first.
	StartTime     = 30 * time.Second
	handshakeTime = 10 * time.Second
	// maxInstructions is how many bytes are kept of a server's instructions.
	maxInstructions = 32 << 10
)

// GatewayInfo is the gateway's clientInfo, and its serverInfo where it answers for a server.
var GatewayInfo = protocol.Object{{Name: "name", Value: protocol.Quote("toolgw")}, {Name: "version", Value: protocol.Quote("1")}}.JSON()

// HandshakeTime is how long the server has to open a link or to list its tools. A command gets
// longer, because its process may have to start first.
func (p Peer) HandshakeTime() time.Duration {
	if p.Endpoint.IsCommand() {
		return StartTime + handshakeTime
	}
	return handshakeTime
}

// authError is a server's 401 or 403 to a handshake. It is passed on as the server's answer, so
// it does not count as a failure of the server.
type authError struct {
	status int
	header http.Header
}

func (e *authError) Error() string { return "the server answered " + http.StatusText(e.status) }

// handshake finds out which revision a server speaks, and opens a session if that revision has them.
func handshake(ctx context.Context, p Peer, preferStateless bool) (link, error) {
	p = p.ForOwn(protocol.Request(nil, "", nil))
	ways := []func(context.Context, Peer) (_ link, accepted bool, _ error){initialize, discover}
	if preferStateless {
		ways[0], ways[1] = ways[1], ways[0]
	}
	for _, way := range ways {
		if l, accepted, err := way(ctx, p); accepted || err != nil {
			return l, err
		}
	}
	return link{}, fmt.Errorf("the server accepts neither %s nor %s", protocol.Initialize, protocol.Discover)
}

// initialize is the handshake of the revisions that have sessions.
func initialize(ctx context.Context, p Peer) (_ link, accepted bool, _ error) {
	r, err := link{}.postOwn(ctx, p, protocol.Request(NewID(), protocol.Initialize, protocol.Object{
		{Name: "protocolVersion", Value: protocol.Quote(protocol.LastWithSessions)},
		{Name: "capabilities", Value: jsontext.Value("{}")},
		{Name: "clientInfo", Value: GatewayInfo},
	}))
	if err != nil {
		return link{}, false, err
	}
	if r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden {
		return link{}, false, &authError{status: r.Status, header: http.Header{"Www-Authenticate": r.Header["Www-Authenticate"]}}
	}
	result := r.Result()
	if result == nil {
		return link{}, false, nil
	}
	l := link{Version: result.Text("protocolVersion"), Session: r.Header.Get(protocol.SessionHeader)}.updated(r)
	if r, err = l.postOwn(ctx, p, protocol.Request(nil, protocol.Initialized, nil)); err != nil {
		return link{}, false, err
	}
	return l.updated(r), true, nil
}

// discover is the handshake of the stateless revisions.
func discover(ctx context.Context, p Peer) (_ link, accepted bool, _ error) {
	l := link{Version: protocol.Stateless}
	r, err := l.postOwn(ctx, p, protocol.Request(NewID(), protocol.Discover, nil))
	if err != nil {
		return link{}, false, err
	}
	return l.updated(r), strings.Contains(string(r.Result().Get("supportedVersions")), protocol.Stateless), nil
}

// postOwn sends one message of a handshake. Unlike post, it leaves the session's headers in the reply.
func (l link) postOwn(ctx context.Context, p Peer, m *protocol.Message) (*Reply, error) {
	p, m = l.adapt(p, m)
	return p.Post(ctx, Request{Message: m})
}

// updated returns the link with the cookies and the instructions from an answer in its handshake.
func (l link) updated(r *Reply) link {
	l.Cookies = l.Cookies.updated(r.Header["Set-Cookie"])
	if text := r.Result().Text("instructions"); text != "" {
		l.Instructions = strings.ToValidUTF8(text[:min(len(text), maxInstructions)], "")
	}
	return l
}
