package client

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/upstream"
)

const (
	linkLifetime   = 24 * time.Hour
	maxCachedLinks = 4096
	// linkReadTime is how long the store has to return a link. It is less than handshakeTime, so
	// that a store which hangs gives a StoreError, and is not taken for a server that hangs.
	linkReadTime = 5 * time.Second
	// cookieStoreTime is how long an answer waits for a link's new cookies to be stored.
	cookieStoreTime = time.Second
)

// Links holds the sessions that the gateway itself opens with servers. It needs one wherever the
// agent has no session with the server: at a fallback, for a side call, or behind a merged
// upstream. Links are kept in the store, so that a caller reaches the same session through every
// replica.
type Links struct {
	store   store.Store
	keys    *keyring.Keyring
	cache   *lru.Cache[string, link]
	opening Group[link]
}

// StoreError is a failure of the gateway's store, which says nothing about the server.
type StoreError struct{ error }

// Unwrap returns the store's own error.
func (e StoreError) Unwrap() error { return e.error }

// NewLinks returns the links that are kept in a store.
func NewLinks(s store.Store, keys *keyring.Keyring) *Links {
	cache, _ := lru.New[string, link](maxCachedLinks) // fails only for a size below one
	return &Links{store: s, keys: keys, cache: cache}
}

// Post is Peer.Post over the link with a name, which it opens if there is none. If the server has
// forgotten the link, Post opens another and sends the message once more.
func (ls *Links) Post(ctx context.Context, p Peer, name string, req Request) (*Reply, error) {
	return ls.post(ctx, p, name, req, true)
}

// PostInSession is Post for a link whose session holds state that the agent relies on. If the
// server answers 404, that answer is returned, since a new link would lose the state unnoticed.
func (ls *Links) PostInSession(ctx context.Context, p Peer, name string, req Request) (*Reply, error) {
	return ls.post(ctx, p, name, req, false)
}

func (ls *Links) post(ctx context.Context, p Peer, name string, req Request, reopenAfter404 bool) (*Reply, error) {
	p.Grant = p.Grant.ForOwnSession()
	stateless := req.Message.Version() != ""
	key := ls.key(p, name, stateless)
	var forgotten link
	for {
		current, err := ls.open(ctx, p, key, forgotten, stateless)
		if refusal, ok := errors.AsType[*authError](err); ok {
			return &Reply{Status: refusal.status, Header: refusal.header.Clone()}, nil
		}
		if err != nil {
			// Whatever became of the handshake, the message itself has not gone out.
			return nil, upstream.NotSent(err)
		}
		r, err := current.post(ctx, p, req)
		if err != nil {
			return nil, err
		}
		if !current.isForgotten(r, req.Message) {
			ls.saveCookies(ctx, key, current, current.Cookies.updated(r.setCookies))
			return r, nil
		}
		if forgotten != (link{}) || r.Status == http.StatusNotFound && !reopenAfter404 {
			return r, nil
		}
		forgotten = current
	}
}

// Instructions returns the instructions that the server gave when a link was opened, or "" if
// this gateway has not used the link lately.
func (ls *Links) Instructions(p Peer, name string, stateless bool) string {
	l, _ := ls.cache.Get(ls.key(p, name, stateless))
	return l.Instructions
}

// Close ends the session of the link that carries messages which are not stateless. It ignores
// errors, because a server that is not told lets the session expire.
func (ls *Links) Close(ctx context.Context, p Peer, name string) {
	key := ls.key(p, name, false)
	ls.cache.Remove(key)
	stored, err := store.GetOne(ctx, ls.store, key)
	if err != nil {
		return
	}
	l, err := keyring.UnsealValue[link](ls.keys, key, stored.Value)
	if err != nil || l.Session == "" {
		return
	}
	p.Grant = p.Grant.ForOwnSession()
	p, _ = l.adapt(p, protocol.Request(nil, "", nil))
	if response, err := p.do(ctx, http.MethodDelete, nil, true, nil); err == nil {
		_ = response.Body.Close()
	}
}

func (ls *Links) key(p Peer, name string, stateless bool) string {
	return "mcp/link/" + ls.keys.Name(name, p.Endpoint.URL.String(), strconv.FormatBool(stateless))
}

// open returns a link from the cache, from the store or from a new handshake. It passes over a
// cached or stored link that equals forgotten.
func (ls *Links) open(ctx context.Context, p Peer, key string, forgotten link, preferStateless bool) (link, error) {
	if cached, ok := ls.cache.Get(key); ok && cached != forgotten {
		return cached, nil
	}
	return ls.opening.Do(ctx, key, p.HandshakeTime(), func(ctx context.Context) (link, error) {
		reading, cancel := context.WithTimeout(ctx, linkReadTime)
		defer cancel()
		stored, err := store.GetOne(reading, ls.store, key)
		if err != nil {
			return link{}, StoreError{err}
		}
		l, err := keyring.UnsealValue[link](ls.keys, key, stored.Value)
		if err != nil || l == forgotten {
			if l, err = handshake(ctx, p, preferStateless); err != nil {
				return link{}, err
			}
			// If this fails, another replica opens a session of its own.
			_, _ = store.Swap(ctx, ls.store, store.Write{
				Key: key, Blind: true, Token: store.NewToken(), TTL: linkLifetime, Value: keyring.SealValue(ls.keys, key, l),
			})
		}
		ls.cache.Add(key, l)
		return l, nil
	})
}

// saveCookies stores a link's new cookies, unless another link has taken its place. If that
// fails, other replicas go on with the old cookies.
func (ls *Links) saveCookies(ctx context.Context, key string, l link, latest cookies) {
	if latest == l.Cookies {
		return
	}
	l.Cookies = latest
	if cached, ok := ls.cache.Peek(key); ok && cached.Session == l.Session {
		ls.cache.Add(key, l)
	}
	ctx, cancel := context.WithTimeout(ctx, cookieStoreTime)
	defer cancel()
	stored, _ := store.GetOne(ctx, ls.store, key)
	if old, err := keyring.UnsealValue[link](ls.keys, key, stored.Value); err == nil && old.Session == l.Session {
		_, _ = store.Swap(ctx, ls.store, store.Write{
			Key: key, If: stored.Token, Token: store.NewToken(), TTL: linkLifetime, Value: keyring.SealValue(ls.keys, key, l),
		})
	}
}
