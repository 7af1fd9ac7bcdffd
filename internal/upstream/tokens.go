package upstream

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
)

const (
	cachedTokens = 4096
	// maskedTokens is how many of an endpoint's newest tokens are masked in every
	// answer, besides the call's own. Each costs a pass over the answer.
	maskedTokens = 16
	// A token is replaced when a quarter of its life is left, or expiryMargin if
	// that is less.
	expiryMargin = 30 * time.Second
	// unstatedLife is how long a token with no expires_in is used.
	unstatedLife = time.Minute
	// fetchPause limits the load on the token endpoint. A failed fetch is not repeated for
	// this long, and at most one token of a subject is dropped in this time.
	fetchPause = time.Second
)

// digest is the hash of a caller's own token. It is the cache's key, so that the cache holds no
// caller's token.
type digest [sha256.Size]byte

// token is the result of one fetch. The cache's lock guards the fields until and dropped. The
// others do not change once ready is closed.
type token struct {
	ready chan struct{}

	value   secret.Text
	err     error
	expires time.Time // zero if the server did not say
	// until is when the cache stops giving it out, and zero while it is fetched.
	until time.Time
	// dropped is when a token of this subject was last dropped.
	dropped time.Time
}

// tokenCache holds one endpoint's access tokens, by subject. The subject is the caller's token
// that was exchanged, and is empty for client credentials.
type tokenCache struct {
	server *tokenServer

	mu     sync.Mutex
	tokens *simplelru.LRU[digest, *token]
	newest []*token
}

func newTokenCache(settings *config.OAuth) *tokenCache {
	tokens, _ := simplelru.NewLRU[digest, *token](cachedTokens, nil) // fails only for a size below one
	return &tokenCache{server: newTokenServer(settings), tokens: tokens}
}

// get returns a subject's token. Calls that wait together share one fetch, and use its token
// even if that is about to expire.
func (c *tokenCache) get(ctx context.Context, subject secret.Text) (t *token, waited bool, err error) {
	t, waited = c.find(subject)
	if !waited {
		return t, false, t.err
	}
	select {
	case <-t.ready:
		return t, true, t.err
	case <-ctx.Done():
		return nil, true, fmt.Errorf("the call ended while it waited for a token: %w", context.Cause(ctx))
	}
}

func (c *tokenCache) find(subject secret.Text) (t *token, fetching bool) {
	key := sha256.Sum256([]byte(subject.Reveal()))
	c.mu.Lock()
	defer c.mu.Unlock()
	old, found := c.tokens.Get(key)
	if found && (old.until.IsZero() || time.Now().Before(old.until)) {
		return old, old.until.IsZero()
	}
	t = &token{ready: make(chan struct{})}
	if found {
		t.dropped = old.dropped
	}
	c.tokens.Add(key, t)
	go c.fetch(t, subject)
	return t, true
}

// fetch asks the token endpoint. It uses no call's context, so that a call which is cancelled
// does not fail the others that wait. The OAuth time-out ends it.
func (c *tokenCache) fetch(t *token, subject secret.Text) {
	asked := time.Now()
	answer, err := c.server.ask(subject)

	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(t.ready)
	if err != nil {
		t.err, t.until = err, time.Now().Add(fetchPause)
		return
	}
	t.value, t.until = secret.New(answer.AccessToken), asked.Add(unstatedLife)
	if life, stated := answer.life(); stated {
		t.expires = asked.Add(life)
		t.until = t.expires.Add(-min(life/4, expiryMargin))
	}
	c.newest = slices.DeleteFunc(c.newest, func(old *token) bool { return !old.expires.IsZero() && old.expires.Before(asked) })
	c.newest = append(c.newest, t)
	c.newest = slices.Delete(c.newest, 0, max(0, len(c.newest)-maskedTokens))
}

// drop stops giving out a token that the upstream rejected. It does so at a
// bounded rate, since an upstream may reject every token.
func (c *tokenCache) drop(t *token) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); now.Sub(t.dropped) >= fetchPause {
		t.until, t.dropped = now, now
	}
}

// masked returns the values of the newest tokens.
func (c *tokenCache) masked() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	values := make([]string, len(c.newest))
	for i, t := range c.newest {
		values[i] = t.value.Reveal()
	}
	return values
}
