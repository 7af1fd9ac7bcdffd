package rig

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Fixture is one gateway and one tool that many subtests share, because starting a process is
// slow. Its breaker is off unless a tool configures one, so that the failures of one subtest
// do not affect the next.
type Fixture struct {
	*Gateway
	Tool *Tool

	t         *testing.T
	scenarios atomic.Int32
	handlers  sync.Map // from a scenario's path to its Handler
}

// NewFixture starts a fixture. c.Upstream may list tools. Scenarios of the tool NAME call
// paths such as /NAME/7, so that tool must match "/NAME/*".
func NewFixture(t *testing.T, c Config) *Fixture {
	t.Helper()
	s := &Fixture{t: t}
	s.Tool = NewTool(t, func(w http.ResponseWriter, r *http.Request, entry Request) {
		if handler, ok := s.handlers.Load(scenarioPath(entry)); ok {
			handler.(Handler)(w, r, entry)
			return
		}
		Created(w, r, entry)
	})
	c.URL, c.Upstream = s.Tool.URL, "unlisted: allow, breaker: {failures: 0}, "+c.Upstream
	s.Gateway = Start(t, c)
	return s
}

func scenarioPath(entry Request) string {
	path, _, _ := strings.Cut(entry.URI, "?")
	segments := strings.Split(path, "/")
	return strings.Join(segments[:min(len(segments), 3)], "/")
}

// Scenario is a subtest of a Fixture. It calls a path of its own, and sees only the requests
// in the ledger that went to that path. It must not restart the shared gateway.
type Scenario struct {
	*Gateway
	T    *testing.T
	Path string
	// Key is an Idempotency-Key header that no other scenario uses.
	Key string

	fixture *Fixture
}

// Scenario runs a subtest that calls one of the config's tools. By convention the name "plain"
// stands for a path that no tool matches.
func (s *Fixture) Scenario(tool, name string, test func(*Scenario)) {
	s.t.Run(name, func(t *testing.T) {
		g, n := *s.Gateway, s.scenarios.Add(1)
		g.t = t
		test(&Scenario{Gateway: &g, T: t, Path: fmt.Sprintf("/%s/%d", tool, n), Key: fmt.Sprintf("Idempotency-Key: k-%d", n), fixture: s})
	})
}

// Answer sets how the tool answers the scenario's next requests, one handler for each. The
// last handler answers all later requests too.
func (s *Scenario) Answer(handlers ...Handler) {
	var served atomic.Int32
	s.fixture.handlers.Store(s.Path, Handler(func(w http.ResponseWriter, r *http.Request, entry Request) {
		handlers[min(int(served.Add(1)), len(handlers))-1](w, r, entry)
	}))
}

// Post calls the scenario's path.
func (s *Scenario) Post(body string, headers ...string) Reply {
	return s.Call(http.MethodPost, s.Path, body, headers...)
}

// Get reads the scenario's path.
func (s *Scenario) Get(headers ...string) Reply {
	return s.Call(http.MethodGet, s.Path, "", headers...)
}

// Ledger returns the requests that reached the scenario's path, or one below it.
func (s *Scenario) Ledger() []Request {
	return slices.DeleteFunc(s.fixture.Tool.Requests(), func(r Request) bool { return scenarioPath(r) != s.Path })
}

// WantSent fails the test unless the scenario's ledger has n requests, and returns it.
func (s *Scenario) WantSent(n int) []Request {
	s.T.Helper()
	ledger := s.Ledger()
	if len(ledger) != n {
		s.T.Fatalf("the tool's ledger has %d requests, want %d", len(ledger), n)
	}
	return ledger
}

// AwaitSent waits until the scenario's ledger has n requests.
func (s *Scenario) AwaitSent(n int) {
	s.T.Helper()
	Until(s.T, fmt.Sprintf("the tool has %d requests", n), func() bool { return len(s.Ledger()) >= n })
}
