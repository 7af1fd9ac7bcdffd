package stdio

import (
	"errors"
	"io"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// A process may hold what its session has done: an open page, a transaction, a login. So
// when the gateway stops one, the session ends with it, and its next request gets 404.

const (
	// longestKeep bounds how long a silent process is kept for a task, or for KeepHeader.
	longestKeep = 24 * time.Hour
	maxEnded    = 8192
)

var errEnded = errors.New("the session has ended")

// ended remembers which sessions are over.
type ended struct {
	// before is when all sessions ended that had begun until then.
	before stamp
	// bySeat holds when the sessions of a seat ended.
	bySeat *simplelru.LRU[seat, stamp]
	// forgotten is the latest time that bySeat has had no room for.
	forgotten stamp
}

func newEnded() ended {
	bySeat, _ := simplelru.NewLRU[seat, stamp](maxEnded, nil) // fails only for a size below one
	return ended{bySeat: bySeat}
}

func (e *ended) add(at seat, now stamp) {
	if e.bySeat.Len() == maxEnded {
		_, oldest, _ := e.bySeat.RemoveOldest()
		e.forgotten = max(e.forgotten, oldest)
	}
	e.bySeat.Add(at, now)
}

// hasEnded reports whether a session is over. The lock is held.
func (s *Server) hasEnded(at seat, in session) bool {
	if in == "" {
		return false
	}
	began := in.began()
	if when, ok := s.ended.bySeat.Peek(at); ok && (at.session != "" || began <= when) {
		return true
	}
	return began < s.ended.before || began < s.ended.forgotten && s.processes[at] == nil
}

func (s *Server) endStreams(at seat) {
	for _, l := range s.listeners[at] {
		l.end(io.EOF)
	}
}

// endSession obeys a DELETE. The session's process is kept for its owner's next session, as
// many frameworks open one for each call. Only the latest such process is.
func (s *Server) endSession(owner string, in session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.seatOf(owner, in)
	for _, l := range s.listeners[at] {
		if l.session == in {
			l.end(io.EOF)
		}
	}
	if at.session == "" {
		return
	}
	s.ended.add(at, s.pool.now())
	p := s.processes[at]
	if p == nil {
		return
	}
	for _, other := range s.processes {
		if other.spare && other.seat.owner == owner && other != p && !other.busy() {
			other.stop()
		}
	}
	p.spare, p.kept = true, false
	p.review()
}

// takeSpare gives a new session's seat a process of the same owner that has none, and was
// initialized as this one asks, or not at all.
func (s *Server) takeSpare(at seat, params protocol.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var best *process
	for _, p := range s.processes {
		fits := p.spare && p.seat.owner == at.owner && !p.stopping() && !p.personal && !p.working() && (p.hello == nil || p.params == helloKey(params))
		if fits && (best == nil || p.used.After(best.used)) {
			best = p
		}
	}
	if best != nil && s.processes[at] == nil {
		best.moveTo(at)
		best.spare, best.stateful, best.used = false, false, time.Now()
	}
}

func (p *process) moveTo(at seat) {
	delete(p.processes, p.seat)
	p.processes[at], p.seat = p, at
}

// busy reports whether stopping the process would cut work short.
func (p *process) busy() bool { return p.users > 0 || p.tasks.left() > 0 }

// working reports whether it has more to answer than a greeting.
func (p *process) working() bool {
	for _, c := range p.calls {
		if !c.greets() {
			return true
		}
	}
	return false
}

// attended reports whether a client is known to be there.
func (p *process) attended() bool {
	return !p.spare && (len(p.listeners[p.seat]) > 0 || len(p.calls) > 0)
}

func (p *process) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaveLocked()
}

func (p *process) leaveLocked() {
	p.users--
	p.used = time.Now()
	p.review()
}

// review stops the process if it is no longer needed, and else sets when to look again.
// The lock is held.
func (p *process) review() {
	if p.users > 0 || p.stopping() {
		return
	}
	p.announce()
	left := p.tasks.left()
	switch idle := p.command.Idle; {
	case p.retired, p.spare && p.personal:
	case idle == 0, p.attended():
		return
	case p.kept:
		left = max(left, max(idle, longestKeep)-time.Since(p.used))
	default:
		left = max(left, idle-time.Since(p.used))
	}
	switch {
	case left <= 0:
		p.dismiss()
	case p.idle != nil:
		p.idle.Reset(left)
	default:
		p.idle = time.AfterFunc(left, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.review()
		})
	}
}

// dismiss stops the process and ends its sessions. If it has only listed what it offers, a
// new process will do as well, and they go on.
func (p *process) dismiss() {
	p.stop()
	if p.stateful && !p.seat.stateless {
		p.ended.add(p.seat, p.pool.now())
		p.endStreams(p.seat)
	}
}
