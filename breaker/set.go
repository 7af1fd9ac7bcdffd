package breaker

import (
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/sony/gobreaker/v2"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

const (
	// several is how many parties must have failed on a route before it is shut for all.
	several = 3
	// maxNarrow bounds the breakers of routes and callers. The least recently used goes first.
	maxNarrow = 4096
	// abandonedAfter is how long past its cooldown a narrow breaker waits for a trial call.
	// Its caller may never come back, and it must not be shown as open for good.
	abandonedAfter = 5 * time.Minute
)

// Set holds one gateway's breakers. They are local to the process, and keep
// their state for as long as their settings stay the same.
type Set struct {
	log    *slog.Logger
	opened func(name string)

	mu        sync.Mutex
	upstreams map[string]*breaker
	// narrow holds the breakers of routes and callers. Each exists only from a failure until
	// the next success, so a call finds none while all is well.
	narrow *simplelru.LRU[narrowKey, *breaker]
}

// narrowKey has no caller for a route's breaker.
type narrowKey struct{ upstream, route, caller string }

// Source says who calls what. Only Tool may become a label, since callers choose the rest.
type Source struct {
	// Tool is UPSTREAM.TOOL.
	Tool  string
	Route string
	// Caller has breakers of its own. Party counts towards several, and is the same for all the
	// callers that one agent can pose as.
	Caller, Party string
}

// NewSet returns a set in which every breaker is closed. opened is told, on a
// goroutine of its own, when the first breaker of a name opens.
func NewSet(log *slog.Logger, opened func(name string)) *Set {
	narrow, _ := simplelru.NewLRU[narrowKey, *breaker](maxNarrow, nil) // fails only for a size below one
	return &Set{log: log, opened: opened, upstreams: map[string]*breaker{}, narrow: narrow}
}

// Allow admits a call, or refuses it because a breaker is open. An admitted call must report
// its result, since it may be the one trial that a half-open breaker waits for. Only the
// first report counts. source is called at most once, and only while something is failing.
func (s *Set) Allow(settings config.Breaker, source func() Source) (report func(call.Result), refusal *call.Problem) {
	if settings.Failures == 0 {
		return func(call.Result) {}, nil
	}
	t := &trip{set: s, settings: settings, describe: source}
	if refusal := t.enter(); refusal != nil {
		t.report(call.Result{})
		return nil, refusal
	}
	return t.report, nil
}

// States gives each name's worst state: closed, open or half_open.
func (s *Set) States() map[string]string {
	names := map[gobreaker.State]string{gobreaker.StateClosed: "closed", gobreaker.StateOpen: "open", gobreaker.StateHalfOpen: "half_open"}
	s.mu.Lock()
	defer s.mu.Unlock()
	worst := map[string]gobreaker.State{}
	for name, b := range s.upstreams {
		worst[name], _ = b.state()
	}
	for _, key := range s.narrow.Keys() {
		b, _ := s.narrow.Peek(key)
		switch state, quiet := b.state(); {
		case state == gobreaker.StateClosed:
		case quiet > b.settings.Cooldown+abandonedAfter:
			s.narrow.Remove(key)
		default:
			worst[b.label] = max(worst[b.label], state) // they go closed, half-open, open
		}
	}
	states := make(map[string]string, len(worst))
	for name, state := range worst {
		states[name] = names[state]
	}
	return states
}

// upstream also reports whether there are any narrow breakers.
func (s *Set) upstream(settings config.Breaker) (_ *breaker, anyNarrow bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.upstreams[settings.Name]
	if b == nil || b.settings != settings {
		b = newBreaker(settings, settings.Name, 1)
		s.upstreams[settings.Name] = b
	}
	return b, s.narrow.Len() > 0
}

// findNarrow returns nil if there is no such breaker and create is not set.
func (s *Set) findNarrow(key narrowKey, settings config.Breaker, label string, create bool) *breaker {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b, ok := s.narrow.Get(key); ok && b.settings == settings {
		return b
	}
	if !create {
		return nil
	}
	quorum := 1
	if key.caller == "" {
		quorum = several
	}
	b := newBreaker(settings, label, quorum)
	s.narrow.Add(key, b)
	return b
}

func (s *Set) forget(key narrowKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.narrow.Remove(key)
}

// announce tells of a change of state. Many callers' breakers may open together, and only the
// first under a name is news.
func (s *Set) announce(b *breaker, from, to gobreaker.State, whom string) {
	switch {
	case from == to:
	case to == gobreaker.StateClosed:
		s.log.Info("breaker closed", "breaker", b.label, "for", whom)
	case to == gobreaker.StateOpen:
		s.log.Warn("breaker opened", "breaker", b.label, "for", whom, "cooldown", b.settings.Cooldown)
		if from == gobreaker.StateClosed && !s.hasOtherOpen(b) {
			go s.opened(b.label)
		}
	}
}

func (s *Set) hasOtherOpen(b *breaker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.narrow.Values() {
		if other != b && other.label == b.label {
			if state, _ := other.state(); state != gobreaker.StateClosed {
				return true
			}
		}
	}
	return false
}
