package proxy

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/pin"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/memory"
	"github.com/toolgw/toolgw/internal/upstream"
)

// resolverTest is a resolver in front of an in-process server.
type resolverTest struct {
	t        *testing.T
	resolver resolver
	upstream *config.Upstream
	store    *hangingStore
	// serve answers the server's requests, and requests counts them.
	serve    http.HandlerFunc
	requests atomic.Int32
	session  session
}

// hangingStore answers no read while hangs is set.
type hangingStore struct {
	store.Store
	hangs bool
}

func (s *hangingStore) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if s.hangs {
		<-ctx.Done()
	}
	return s.Store.Get(ctx, keys...)
}

func listsLookup(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m, _ := protocol.Parse(body)
	_, _ = w.Write(protocol.Success(m.ID, []byte(`{"tools":[{"name":"lookup","annotations":{"readOnlyHint":true}}]}`)).Raw)
}

func hangs(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func answers(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func newResolverTest(t *testing.T, settings string) *resolverTest {
	t.Helper()
	cfg := parseConfig(t, settings)
	rt := &resolverTest{t: t, upstream: cfg.Upstreams[0], store: &hangingStore{Store: memory.New()}, serve: listsLookup}
	rt.upstream.Handler = true
	endpoints := upstream.NewEndpoints(cfg, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rt.requests.Add(1)
		rt.serve(w, r)
	}), upstream.Sealer{}, redact.New(redact.Options{}), slog.New(slog.DiscardHandler))
	t.Cleanup(endpoints.Close)
	t.Cleanup(func() { time.Sleep(time.Minute) }) // on synctest's clock, so that abandoned fetches end
	keys := openKeys(t, rt.store)
	rt.resolver = resolver{
		catalogs: newCatalogs(), pins: pin.New(rt.store, keys), endpoints: endpoints,
		client: upstreamClient{links: client.NewLinks(rt.store, keys), maxBody: 1 << 20},
	}
	return rt
}

// resolve resolves a call of the tool lookup, and returns its effect.
func (rt *resolverTest) resolve(ctx context.Context, breaker *call.Problem) (call.Effect, call.Result, *call.Problem) {
	rt.t.Helper()
	req, err := described(rt.t, rt.upstream, `"id":1,"method":"tools/call","params":{"name":"lookup"}`)
	if err != nil {
		rt.t.Fatal(err)
	}
	req.session = rt.session
	asked, problem := rt.resolver.resolve(ctx, req, breaker)
	return req.call.Effect, asked, problem
}

func TestOnlyTheServersOwnFailureToListCountsAgainstIt(t *testing.T) {
	for name, test := range map[string]struct {
		timeout          string
		prepare          func(*resolverTest)
		agentLeaves      bool
		faulty, timedOut bool
		status           int
	}{
		"it hangs past the tool's time-out": {timeout: "1s", prepare: func(rt *resolverTest) { rt.serve = hangs }, faulty: true, timedOut: true},
		"it hangs past the list's own time": {timeout: "1m", prepare: func(rt *resolverTest) { rt.serve = hangs }, faulty: true, timedOut: true},
		"it answers 503":                    {timeout: "1s", prepare: func(rt *resolverTest) { rt.serve = answers(503) }, faulty: true, status: 503},
		"it refuses":                        {timeout: "1s", prepare: func(rt *resolverTest) { rt.serve = answers(401) }},
		"it redirects": {timeout: "1s", prepare: func(rt *resolverTest) {
			rt.serve = http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP
		}},
		"the agent leaves":            {timeout: "1m", prepare: func(rt *resolverTest) { rt.serve = hangs }, agentLeaves: true},
		"the store fails on the pins": {timeout: "1s", prepare: func(rt *resolverTest) { _ = rt.store.Close() }},
		"the store hangs on the pins": {timeout: "1s", prepare: func(rt *resolverTest) { rt.store.hangs = true }},
		"the store fails on the link": {timeout: "1s", prepare: func(rt *resolverTest) { rt.session.detached, _ = true, rt.store.Close() }},
		"the store hangs on the link": {timeout: "1m", prepare: func(rt *resolverTest) { rt.session.detached, rt.store.hangs = true, true }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := newResolverTest(t, "pin: true, timeout: "+test.timeout)
				test.prepare(rt)
				ctx, leave := context.WithCancel(t.Context())
				defer leave()
				if test.agentLeaves {
					time.AfterFunc(time.Second, leave)
				}
				effect, asked, problem := rt.resolve(ctx, nil)
				if effect != call.Write || problem == nil {
					t.Errorf("a pinned tool that could not be checked has the effect %s and the problem %v", effect, problem)
				}
				var status int
				if asked.Response != nil {
					status = asked.Response.Status
				}
				if asked.Faulty != test.faulty || asked.TimedOut != test.timedOut || status != test.status {
					t.Errorf("asked is %+v with the status %d", asked, status)
				}
			})
		})
	}
}

func TestOpenBreakerUsesTheLastCatalogAndAsksNothing(t *testing.T) {
	open := call.Refuse(call.CircuitOpen, "open")
	for settings, withNoCatalog := range map[string]*call.Problem{"pin: false": nil, "pin: true": open} {
		t.Run(settings, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := newResolverTest(t, settings)
				if effect, _, problem := rt.resolve(t.Context(), open); effect != call.Write || problem != withNoCatalog {
					t.Errorf("with no catalog: got %s, %v", effect, problem)
				}
				rt.resolve(t.Context(), nil)
				rt.serve = answers(http.StatusServiceUnavailable)
				time.Sleep(catalogTime)
				if effect, asked, problem := rt.resolve(t.Context(), nil); effect != call.Read || !asked.Faulty || problem != nil {
					t.Errorf("while the server fails: got %s, %+v, %v", effect, asked, problem)
				}
				time.Sleep(catalogTime)
				if effect, asked, problem := rt.resolve(t.Context(), open); effect != call.Read || asked.Faulty || problem != nil {
					t.Errorf("with the breaker open: got %s, %+v, %v", effect, asked, problem)
				}
				if got := rt.requests.Load(); got != 2 {
					t.Errorf("the server was asked %d times, want 2", got)
				}
			})
		})
	}
}

func TestOldHintIsDroppedWhenTheServerRefusesToList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newResolverTest(t, "")
		rt.resolve(t.Context(), nil)
		rt.serve = answers(http.StatusForbidden)
		time.Sleep(catalogTime)
		if effect, _, problem := rt.resolve(t.Context(), nil); effect != call.Write || problem != nil {
			t.Errorf("got %s, %v, want a write", effect, problem)
		}
	})
}
