package stdio

import (
	"errors"
	"io"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// maxEnded is how many keys endedSessions remembers one by one.
const maxEnded = 8192

var errEnded = errors.New("the session has ended")

// endedSessions remembers which sessions are over.
//
// A process may hold its session's state: an open page, a transaction, a login. So when the
// gateway stops one, the session ends with it, and the session's next request gets 404.
type endedSessions struct {
	// before is a time such that all sessions that began earlier are over.
	before timestamp
	// byKey holds when the sessions of a process ended.
	byKey *simplelru.LRU[processKey, timestamp]
	// forgotten is the latest time that has been dropped from byKey to make room. A session
	// that began earlier counts as over unless it still has a process.
	forgotten timestamp
}

func newEndedSessions() endedSessions {
	byKey, _ := simplelru.NewLRU[processKey, timestamp](maxEnded, nil) // fails only for a size below one
	return endedSessions{byKey: byKey}
}

func (e *endedSessions) add(key processKey, now timestamp) {
	if e.byKey.Len() == maxEnded {
		_, oldest, _ := e.byKey.RemoveOldest()
		e.forgotten = max(e.forgotten, oldest)
	}
	e.byKey.Add(key, now)
}

// hasEnded reports whether a session is over. The lock is held.
func (s *supervisor) hasEnded(key processKey, in session) bool {
	if in == "" {
		return false
	}
	began := in.began()
	if when, ok := s.ended.byKey.Peek(key); ok && (key.session != "" || began <= when) {
		return true
	}
	return began < s.ended.before || began < s.ended.forgotten && s.processes[key] == nil
}

// endSession obeys a DELETE. The session's process is kept as a spare for its owner's next
// session, because many frameworks open a session for each call. The owner's older spares are
// stopped.
func (s *supervisor) endSession(owner string, in session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := s.keyFor(owner, in)
	for _, get := range s.getStreams[key] {
		if get.session == in {
			get.end(io.EOF)
		}
	}
	if key.session == "" {
		return
	}
	s.ended.add(key, s.pool.now())
	p := s.processes[key]
	if p == nil {
		return
	}
	for _, other := range s.processes {
		if other.spare && other.key.owner == owner && other != p && !other.busy() {
			other.stop()
		}
	}
	p.spare, p.kept = true, false
	p.stopIfIdle()
}

// takeSpare gives a new session one of its owner's spare processes, if there is one that has not
// been initialized yet or was initialized with the same parameters.
func (s *supervisor) takeSpare(key processKey, params protocol.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var best *process
	for _, p := range s.processes {
		if !p.spare || p.key.owner != key.owner || p.stopping() {
			continue
		}
		if p.router.askedForRoots || p.calls.beyondHandshake() || !p.handshake.suits(params) {
			continue
		}
		if best == nil || p.lastUsed.After(best.lastUsed) {
			best = p
		}
	}
	if best != nil && s.processes[key] == nil {
		s.move(best, key)
		best.spare, best.calls.mayHoldState, best.lastUsed = false, false, time.Now()
	}
}
