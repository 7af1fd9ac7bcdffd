package breaker

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// Fallbacks returns, in order, the fallbacks that may be tried for a call that failed with the
// given outcome. A read may use all of them. Any other call may only go to another URL, since a
// stored or fixed answer would be a false success, and only if it is known not to have run.
func Fallbacks(tool *config.Tool, effect call.Effect, outcome call.Outcome) []config.Fallback {
	if effect == call.Read {
		return tool.Fallbacks
	}
	var usable []config.Fallback
	for _, f := range tool.Fallbacks {
		if f.URL != nil && outcome == call.NotRun {
			usable = append(usable, f)
		}
	}
	return usable
}

// Stale keeps the last good answer to each read, for the stale fallback.
type Stale struct {
	store store.Store
	keys  *keyring.Keyring
}

// NewStale returns the answers kept in a store.
func NewStale(s store.Store, k *keyring.Keyring) *Stale { return &Stale{s, k} }

type staleAnswer struct {
	Status int         `json:"status"`
	Header http.Header `json:"header"`
	Body   []byte      `json:"body"`
}

// Keep returns the write that saves the answer to a read, if that is a whole 2xx answer and the
// tool has a stale fallback. request returns a name for the read and its caller.
func (s *Stale) Keep(tool *config.Tool, request func() string, r call.Result) []store.Write {
	var longest time.Duration
	for _, f := range tool.Fallbacks {
		longest = max(longest, f.Stale)
	}
	if longest == 0 || r.Outcome != call.Done || r.Response.Partial || r.Response.Status/100 != 2 {
		return nil
	}
	key, header := "stale/"+request(), r.Response.Header.Clone()
	header.Del("Set-Cookie")
	return []store.Write{{
		Key: key, Blind: true, Token: store.NewToken(), TTL: longest,
		Value: keyring.SealValue(s.keys, key, staleAnswer{r.Response.Status, header, r.Response.Body}),
	}}
}

// Find returns the kept answer to a request, or nil if there is none that is at most maxAge old.
func (s *Stale) Find(ctx context.Context, request string, maxAge time.Duration) (*call.Response, error) {
	key := "stale/" + request
	stored, err := store.GetOne(ctx, s.store, key)
	age := s.store.Now().Sub(stored.Time)
	if err != nil || !stored.Exists() || age > maxAge {
		return nil, err
	}
	answer, err := keyring.UnsealValue[staleAnswer](s.keys, key, stored.Value)
	if err != nil {
		return nil, err
	}
	answer.Header.Set("Age", strconv.Itoa(max(int(age.Seconds()), 0)))
	return &call.Response{Status: answer.Status, Header: answer.Header, Body: answer.Body}, nil
}
