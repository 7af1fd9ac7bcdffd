package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	linkLifetime = 24 * time.Hour
	// handshakeTime bounds the opening of a link, and the fetching of a catalog.
	handshakeTime = 10 * time.Second
	// maxInstructions bounds what is kept of a server's instructions.
	maxInstructions = 32 << 10
)

// link is a session that the gateway itself holds with a server, where the agent's
// own will not do: at a fallback, for a side call, or behind a detached session.
// Links are kept in the store, so that a server's state follows its caller from
// replica to replica.
type link struct {
	Version      string  `json:"version"`
	Session      string  `json:"session,omitempty"`
	Cookies      cookies `json:"cookies,omitempty"`
	Instructions string  `json:"instructions,omitempty"`
}

// opened returns the link as the server's answer to a handshake completes it.
func (l link) opened(r *reply) link {
	l.Cookies = l.Cookies.updated(r.header["Set-Cookie"])
	if text := r.result().Text("instructions"); text != "" {
		l.Instructions = strings.ToValidUTF8(text[:min(len(text), maxInstructions)], "")
	}
	return l
}

// openingTime is how long a server has for a handshake. A command must start first.
func (p peer) openingTime() time.Duration {
	if p.endpoint.IsCommand() {
		return startTime + handshakeTime
	}
	return handshakeTime
}

var gatewayInfo = protocol.Object{{Name: "name", Value: protocol.Quote("toolgw")}, {Name: "version", Value: protocol.Quote("1")}}.JSON()

func ownID() jsontext.Value { return protocol.Quote(call.NewID("toolgw")) }

func (s *Server) linkKey(p peer, name string, stateless bool) string {
	return "mcp/link/" + s.keys.Name(name, p.endpoint.URL.String(), strconv.FormatBool(stateless))
}

// postLinked is peer.post over the link with a name, which it opens if need be. If the
// server has forgotten the link, another is opened, unless p.bound says that this would
// lose the state of the agent's session in silence.
func (s *Server) postLinked(ctx context.Context, p peer, name string, m *protocol.Message, harmless bool, l listener) (*reply, bool, error) {
	key := s.linkKey(p, name, m.Version() != "")
	for stale := (link{}); ; {
		current, err := s.link(ctx, p, key, stale, m.Version() != "")
		if refusal, ok := errors.AsType[*signIn](err); ok {
			return &reply{status: refusal.status, header: refusal.header.Clone()}, false, nil
		}
		if err != nil {
			return nil, false, err
		}
		r, sent, err := current.post(ctx, p, m, harmless, l)
		if err != nil {
			return nil, sent, err
		}
		if !current.forgotten(r, m) {
			s.keepCookies(ctx, key, current, current.Cookies.updated(r.cookies))
			return r, sent, nil
		}
		if stale != (link{}) || p.bound && r.status == http.StatusNotFound {
			return r, sent, nil
		}
		stale = current
	}
}

// keepCookies stores a link's new cookies, unless another link has taken its place. If that
// fails, other replicas go on with the old ones.
func (s *Server) keepCookies(ctx context.Context, key string, l link, now cookies) {
	if now == l.Cookies {
		return
	}
	l.Cookies = now
	if cached, ok := s.links.Peek(key); ok && cached.Session == l.Session {
		s.links.Add(key, l)
	}
	ctx, cancel := context.WithTimeout(ctx, rosterWait)
	defer cancel()
	stored, _ := store.GetOne(ctx, s.store, key)
	if old, err := keyring.UnsealValue[link](s.keys, key, stored.Value); err == nil && old.Session == l.Session {
		_, _ = store.Swap(ctx, s.store, store.Write{
			Key: key, If: stored.Token, Token: store.NewToken(), TTL: linkLifetime, Value: keyring.SealValue(s.keys, key, l),
		})
	}
}

// forgotten reports whether the server turned a request down, before doing anything,
// because it has lost the session or changed its era. It says so with 404 as the
// specification asks, or with 400 and no response to the request.
func (l link) forgotten(r *reply, m *protocol.Message) bool {
	if r.status == http.StatusBadRequest {
		return r.response == nil || !r.response.Answers(m.ID) || r.response.Code() == protocol.UnsupportedVersion
	}
	return r.status == http.StatusNotFound && l.Session != ""
}

// closeLink ends the session of a link for messages that are not stateless. A server
// that does not hear of it lets the session expire.
func (s *Server) closeLink(ctx context.Context, p peer, name string) {
	key := s.linkKey(p, name, false)
	s.links.Remove(key)
	stored, err := store.GetOne(ctx, s.store, key)
	if err != nil {
		return
	}
	if l, err := keyring.UnsealValue[link](s.keys, key, stored.Value); err == nil && l.Session != "" {
		over, _ := l.adapt(p, protocol.Request(nil, "", nil))
		if response, _, err := over.do(ctx, http.MethodDelete, nil, true, nil); err == nil {
			_ = response.Body.Close()
		}
	}
}

// link returns a link other than stale.
func (s *Server) link(ctx context.Context, p peer, key string, stale link, preferStateless bool) (link, error) {
	if cached, ok := s.links.Get(key); ok && cached != stale {
		return cached, nil
	}
	return shared(ctx, &s.fetching, key, p.openingTime(), func(ctx context.Context) (link, error) {
		stored, err := store.GetOne(ctx, s.store, key)
		if err != nil {
			return link{}, err
		}
		l, err := keyring.UnsealValue[link](s.keys, key, stored.Value)
		if err != nil || l == stale {
			if l, err = handshake(ctx, p, preferStateless); err != nil {
				return link{}, err
			}
			// If this fails, another replica opens a session of its own.
			_, _ = store.Swap(ctx, s.store, store.Write{
				Key: key, Blind: true, Token: store.NewToken(), TTL: linkLifetime, Value: keyring.SealValue(s.keys, key, l),
			})
		}
		s.links.Add(key, l)
		return l, nil
	})
}

// handshake finds out which revision a server speaks, and opens a session if it
// needs one.
func handshake(ctx context.Context, p peer, preferStateless bool) (l link, err error) {
	p = p.forOwn(protocol.Request(nil, "", nil))
	ways := []func(context.Context, peer) (link, bool, error){initialize, discover}
	if preferStateless {
		ways[0], ways[1] = ways[1], ways[0]
	}
	for _, way := range ways {
		var ok bool
		if l, ok, err = way(ctx, p); ok || err != nil {
			return l, err
		}
	}
	return link{}, fmt.Errorf("the server accepts neither %s nor %s", protocol.Initialize, protocol.Discover)
}

// signIn is a server's refusal of the credentials with which a link was to be opened.
// It is an answer, and does not count against the server.
type signIn struct {
	status int
	header http.Header
}

func (e *signIn) Error() string { return "the server answered " + http.StatusText(e.status) }

func initialize(ctx context.Context, p peer) (link, bool, error) {
	over, hello := link{}.adapt(p, protocol.Request(ownID(), protocol.Initialize, protocol.Object{
		{Name: "protocolVersion", Value: protocol.Quote(protocol.LastWithSessions)},
		{Name: "capabilities", Value: jsontext.Value("{}")},
		{Name: "clientInfo", Value: gatewayInfo},
	}))
	r, _, err := over.post(ctx, hello, false, listener{})
	if err == nil && (r.status == http.StatusUnauthorized || r.status == http.StatusForbidden) {
		err = &signIn{status: r.status, header: http.Header{"Www-Authenticate": r.header["Www-Authenticate"]}}
	}
	if err != nil || r.result() == nil {
		return link{}, false, err
	}
	l := link{Version: r.result().Text("protocolVersion"), Session: r.header.Get(protocol.SessionHeader)}.opened(r)
	over, ready := l.adapt(p, protocol.Request(nil, protocol.Initialized, nil))
	if r, _, err = over.post(ctx, ready, false, listener{}); err != nil {
		return link{}, false, err
	}
	return l.opened(r), true, nil
}

func discover(ctx context.Context, p peer) (link, bool, error) {
	l := link{Version: protocol.Stateless}
	over, hello := l.adapt(p, protocol.Request(ownID(), protocol.Discover, nil))
	r, _, err := over.post(ctx, hello, false, listener{})
	if err != nil {
		return link{}, false, err
	}
	return l.opened(r), strings.Contains(string(r.result().Get("supportedVersions")), protocol.Stateless), nil
}

// adapt puts a message of either era into the link's.
func (l link) adapt(p peer, m *protocol.Message) (peer, *protocol.Message) {
	p.header = p.header.Clone()
	for _, name := range []string{protocol.SessionHeader, protocol.VersionHeader, protocol.MethodHeader, protocol.NameHeader, protocol.LastEventHeader} {
		p.header.Del(name)
	}
	l.Cookies.addTo(p.header)
	p.header.Set("Accept", acceptBoth)
	p.header.Set("Content-Type", "application/json")
	if l.Version >= protocol.Stateless {
		if m.Version() == "" {
			m = m.With("params", m.Params.WithMeta(protocol.MetaVersion, protocol.Quote(l.Version)).
				WithMeta(protocol.MetaClient, gatewayInfo).WithMeta(protocol.MetaCapabilities, jsontext.Value("{}")).JSON())
		}
		m.SetHeaders(p.header)
		return p, m
	}
	if m.Version() != "" {
		meta := m.Params.Object("_meta").Without(protocol.MetaVersion, protocol.MetaClient, protocol.MetaCapabilities)
		m = m.With("params", m.Params.With("_meta", meta.JSON()).JSON())
	}
	if l.Version != "" {
		p.header.Set(protocol.VersionHeader, l.Version)
	}
	if l.Session != "" {
		p.header.Set(protocol.SessionHeader, l.Session)
	}
	return p, m
}

// result returns the result of a successful response, or nil.
func (r *reply) result() protocol.Object {
	if r == nil || r.response == nil || r.response.Error != nil {
		return nil
	}
	result, _ := protocol.ParseObject(r.response.Result)
	return result
}
