package authz

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
)

const (
	jwksInterval = time.Minute
	// jwksPause is the shortest time between two fetches that unknown keys cause.
	jwksPause = time.Second
)

var errNoKeys = errors.New("the issuer's keys could not be fetched")

// jwks keeps the keys of one endpoint current. It does its own fetching, because keyfunc's
// fetcher would block the gateway's start, read a body of any size, drop a whole set because
// of one unsupported key, and not tell an unknown key from an unreachable endpoint.
type jwks struct {
	locator locator // only run uses it
	client  *http.Client
	changed func()
	log     *slog.Logger
	wanted  chan struct{}

	mu       sync.Mutex
	keys     keyfunc.Keyfunc // nil until a fetch succeeds
	document []byte
	err      error         // of the last fetch
	asked    time.Time     // when a token last caused a fetch
	fetching chan struct{} // closed when the pending fetch ends; nil if there is none
	stopped  bool
}

func newJWKS(at endpoint, changed func(), log *slog.Logger) *jwks {
	return &jwks{
		locator: locator{issuer: at.issuer, url: at.url}, client: at.client(), changed: changed, log: log,
		wanted: make(chan struct{}, 1), fetching: make(chan struct{}),
	}
}

// run makes every fetch, until ctx ends.
func (j *jwks) run(ctx context.Context) {
	defer j.client.CloseIdleConnections()
	ticker := time.NewTicker(jwksInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		j.update(ctx)
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-j.wanted:
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stopped = true
	j.finish(errors.New("the authenticator is closed"))
}

// update fetches once. A failure keeps the old keys.
func (j *jwks) update(ctx context.Context) {
	keys, document, err := j.locator.fetchKeys(ctx, j.client)
	j.mu.Lock()
	defer j.mu.Unlock()
	if err != nil && j.err == nil && ctx.Err() == nil {
		j.log.Warn("cannot fetch the issuer's keys; any fetched before stay in use", "error", err)
	}
	if err == nil && j.err != nil {
		j.log.Info("fetched the issuer's keys")
	}
	if err == nil && !bytes.Equal(document, j.document) {
		j.keys, j.document = keys, document
		j.changed()
	}
	j.finish(err)
}

// finish records the result of a fetch and wakes everyone who waits for it. The caller holds
// mu.
func (j *jwks) finish(err error) {
	j.err = err
	if j.fetching != nil {
		close(j.fetching)
		j.fetching = nil
	}
}

// refresh starts a fetch or joins the one that is running, and waits for it. It starts none
// within jwksPause of the last that it started. It returns the error of the latest fetch.
func (j *jwks) refresh(ctx context.Context) error {
	if done := j.ask(); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.err
}

func (j *jwks) ask() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.fetching == nil && !j.stopped && time.Since(j.asked) >= jwksPause {
		j.asked, j.fetching = time.Now(), make(chan struct{})
		select {
		case j.wanted <- struct{}{}:
		default:
		}
	}
	return j.fetching
}

// keysFor returns those of the fetched keys that match a token's header.
func (j *jwks) keysFor(t *jwt.Token) ([]jwt.VerificationKey, error) {
	if _, symmetric := t.Method.(*jwt.SigningMethodHMAC); symmetric || t.Method == jwt.SigningMethodNone {
		return nil, errAlgorithm // no fetch could help
	}
	if kid, ok := t.Header["kid"]; ok {
		if _, isText := kid.(string); !isText {
			return nil, errMalformed
		}
	}
	j.mu.Lock()
	keys := j.keys
	j.mu.Unlock()
	if keys == nil {
		return nil, errUnknownKey
	}
	found, err := keys.Keyfunc(t)
	if errors.Is(err, jwkset.ErrKeyNotFound) {
		return nil, errUnknownKey
	}
	if err != nil {
		return nil, errAlgorithm
	}
	set, unnamed := found.(jwt.VerificationKeySet)
	if !unnamed {
		return []jwt.VerificationKey{found}, nil
	}
	for _, key := range set.Keys {
		if fits(t.Method, key) {
			return set.Keys, nil
		}
	}
	return nil, errUnknownKey
}
