package breaker

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/sony/gobreaker/v2"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

const (
	// routeQuorum is how many parties must have failed on a route before it is shut for all.
	routeQuorum = 3
	// maxNarrow is how many breakers of routes and callers are kept. The least recently used is dropped.
	maxNarrow = 4096
	// maxOthers is the same for the hosts that the config does not list, and again for their routes and callers.
	maxOthers = 1024
	// abandonedAfter is how long after its cooldown such a breaker is dropped if no trial call
	// comes. Its caller may never come back, and the metrics would show it as open for ever.
	abandonedAfter = 5 * time.Minute
)

// Set holds one gateway's breakers. They are local to the process, and keep
// their state for as long as their settings stay the same.
type Set struct {
	log    *slog.Logger
	opened func(name string)

	mu        sync.Mutex
	upstreams map[string]*breaker
	// others holds the breakers of the hosts that the config does not list. They share one label.
	others *simplelru.LRU[string, *breaker]
	// narrow holds the breakers of routes and callers. Each exists only from a failure until
	// the next success, so a call finds none while all is well. Those of other hosts are in
	// otherNarrow, so that they cannot push out those of listed upstreams.
	narrow, otherNarrow *simplelru.LRU[narrowKey, *breaker]
	// openedLabels holds the labels that TakeOpened has yet to return.
	openedLabels map[string]bool
}

// narrowKey names a narrow breaker. caller is empty for a route's breaker.
type narrowKey struct{ upstream, route, caller string }

// Source says who is calling what. Only Tool may become a metric's label, because it comes from
// the config. Callers choose the rest, and could make any number of series.
type Source struct {
	// Tool is UPSTREAM.TOOL.
	Tool  string
	Route string
	// Each Caller has breakers of its own. Party is what a route's breaker counts. It is the same
	// for all the callers that one agent can pose as, so one agent cannot shut a route for all.
	Caller, Party string
}

// NewSet returns a set in which every breaker is closed. opened is called, on a goroutine of its
// own, with the name of an upstream or a tool when the first of its breakers opens.
func NewSet(log *slog.Logger, opened func(name string)) *Set {
	// These fail only for a size below one.
	others, _ := simplelru.NewLRU[string, *breaker](maxOthers, nil)
	narrow, _ := simplelru.NewLRU[narrowKey, *breaker](maxNarrow, nil)
	otherNarrow, _ := simplelru.NewLRU[narrowKey, *breaker](maxOthers, nil)
	return &Set{
		log: log, opened: opened, upstreams: map[string]*breaker{}, others: others, narrow: narrow, otherNarrow: otherNarrow,
		openedLabels: map[string]bool{},
	}
}

// Allow admits a call, or refuses it because a breaker is open. An admitted call must report
// its result, since it may be the one trial that a half-open breaker waits for. Only the
// first report counts. source is called at most once, and only while something is failing.
func (s *Set) Allow(settings config.Breaker, source func() Source) (report func(call.Result), refusal *call.Problem) {
	if settings.Failures == 0 {
		return func(call.Result) {}, nil
	}
	a := &attempt{set: s, settings: settings, describe: source}
	if refusal := a.enter(); refusal != nil {
		a.report(call.Result{})
		return nil, refusal
	}
	return a.report, nil
}

// States returns the worst state among the breakers of each upstream and tool: closed, half_open
// or open.
func (s *Set) States() map[string]string {
	names := map[gobreaker.State]string{gobreaker.StateClosed: "closed", gobreaker.StateOpen: "open", gobreaker.StateHalfOpen: "half_open"}
	s.mu.Lock()
	defer s.mu.Unlock()
	worst := map[string]gobreaker.State{}
	for name, b := range s.upstreams {
		worst[name], _ = b.state()
	}
	noteWorst(worst, s.others)
	noteWorst(worst, s.narrow)
	noteWorst(worst, s.otherNarrow)
	states := make(map[string]string, len(worst))
	for name, state := range worst {
		states[name] = names[state]
	}
	return states
}

// TakeOpened returns the names, as in States, of the breakers that have opened since it was last called.
// States alone would miss a breaker that opens and closes between two looks.
func (s *Set) TakeOpened() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer clear(s.openedLabels)
	return slices.Sorted(maps.Keys(s.openedLabels))
}

// noteWorst adds the breakers that are not closed to worst, by label, and drops those that are abandoned.
func noteWorst[K comparable](worst map[string]gobreaker.State, breakers *simplelru.LRU[K, *breaker]) {
	for _, key := range breakers.Keys() {
		b, _ := breakers.Peek(key)
		switch state, sinceOpened := b.state(); {
		case state == gobreaker.StateClosed:
		case sinceOpened > b.settings.Cooldown+abandonedAfter:
			breakers.Remove(key)
		default:
			worst[b.label] = max(worst[b.label], state) // gobreaker's states are ordered closed, half-open, open
		}
	}
}

// upstream returns an upstream's breaker. It also reports whether any narrow breaker exists, so
// that a call can skip looking for one while all is well.
func (s *Set) upstream(settings config.Breaker) (_ *breaker, anyNarrow bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if call.IsOtherHost(settings.Name) {
		return s.otherLocked(settings), s.otherNarrow.Len() > 0
	}
	b := s.upstreams[settings.Name]
	if b == nil || b.settings != settings {
		b = newBreaker(settings, settings.Name, 1)
		s.upstreams[settings.Name] = b
	}
	return b, s.narrow.Len() > 0
}

func (s *Set) otherLocked(settings config.Breaker) *breaker {
	b, ok := s.others.Get(settings.Name)
	if !ok {
		b = newBreaker(settings, call.OtherHosts, 1)
		s.others.Add(settings.Name, b)
	}
	return b
}

func (s *Set) narrowFor(key narrowKey) *simplelru.LRU[narrowKey, *breaker] {
	if call.IsOtherHost(key.upstream) {
		return s.otherNarrow
	}
	return s.narrow
}

// findNarrow returns nil if there is no such breaker and create is not set.
func (s *Set) findNarrow(key narrowKey, settings config.Breaker, label string, create bool) *breaker {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b, ok := s.narrowFor(key).Get(key); ok && b.settings == settings {
		return b
	}
	if !create {
		return nil
	}
	quorum := 1
	if key.caller == "" {
		quorum = routeQuorum
	}
	b := newBreaker(settings, label, quorum)
	s.narrowFor(key).Add(key, b)
	return b
}

func (s *Set) forget(key narrowKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.narrowFor(key).Remove(key)
}

// announce logs a change of state. Many callers' breakers for one tool may open together, so only
// the first leads to a call of s.opened.
func (s *Set) announce(b *breaker, from, to gobreaker.State, whom string) {
	if to == gobreaker.StateOpen || to == gobreaker.StateHalfOpen && b.isOpen() { // the latter after a failed trial of its opener
		s.mu.Lock()
		s.openedLabels[b.label] = true
		s.mu.Unlock()
	}
	switch {
	case from == to:
	case to == gobreaker.StateClosed:
		s.log.Info("breaker closed", "breaker", b.name(), "for", whom)
	case to == gobreaker.StateOpen:
		s.log.Warn("breaker opened", "breaker", b.name(), "for", whom, "cooldown", b.settings.Cooldown)
		if from == gobreaker.StateClosed && !s.hasOtherOpen(b) {
			go s.opened(b.name())
		}
	}
}

func (s *Set) hasOtherOpen(b *breaker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range slices.Concat(s.narrow.Values(), s.otherNarrow.Values(), s.others.Values()) {
		if other != b && other.label == b.label {
			if state, _ := other.state(); state != gobreaker.StateClosed {
				return true
			}
		}
	}
	return false
}
