package stdio

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/redact"
)

// A process that fails before it is of any use is started again after a pause that
// doubles. A call waits for up to patience, and is refused if the pause is longer.
const (
	firstPause   = 100 * time.Millisecond
	longestPause = 10 * time.Second
	patience     = time.Second
	maxBackOffs  = 4096
)

// Server is one command and its processes. It is an http.RoundTripper.
type Server struct {
	pool      *Pool
	key       settings
	holders   int // guarded by the pool
	command   *config.Command
	limit     int64
	helloTime time.Duration
	log       *slog.Logger
	redactor  atomic.Pointer[redact.Redactor]

	// mu also guards the changing fields of each process. It is never held while
	// a pipe is read or written.
	mu sync.Mutex
	// processes holds each until it is gone, so that the cap counts those that stop.
	processes map[seat]*process
	backOffs  *simplelru.LRU[string, backOff]
	// listeners are the GET streams, oldest first. They outlive a process that crashes.
	listeners map[seat][]*stream
	ended     ended
	// changed is closed, and replaced, when a process has become idle or has gone.
	changed chan struct{}
	retired bool
}

// seat says whom a process serves. A server may hold a connection to the era in
// which it began, so a caller that uses both has a process for each.
type seat struct {
	owner string
	// session is empty if the owner's sessions share the process, or it serves none.
	session   session
	stateless bool
}

// seatOf returns the seat for the requests of a session, or for those that name none.
func (s *Server) seatOf(owner string, in session) seat {
	if s.command.PerCaller {
		return seat{owner: owner}
	}
	return seat{owner: owner, session: in}
}

type backOff struct {
	pause time.Duration
	until time.Time
	cause error
}

func newServer(p *Pool, key settings, u *config.Upstream, limit int64) *Server {
	backOffs, _ := simplelru.NewLRU[string, backOff](maxBackOffs, nil) // fails only for a size below one
	helloTime := usualHelloTime
	if u.Unlisted.Untimed() {
		helloTime = longestKeep
	}
	return &Server{
		pool: p, key: key, command: u.Command, limit: limit, log: p.log.With("upstream", u.Name),
		processes: map[seat]*process{}, backOffs: backOffs, listeners: map[seat][]*stream{},
		ended: newEnded(), changed: make(chan struct{}), helloTime: helloTime,
	}
}

// use returns a seat's process, which it starts if need be, for a request in a session or
// in none. The process is not idle until it is left.
func (s *Server) use(ctx context.Context, at seat, in session) (*process, error) {
	giveUp := time.Now().Add(roomTime)
	for {
		p, again, err := s.tryUse(at, in, time.Until(giveUp))
		if again == nil {
			return p, err
		}
		if !again.wait(ctx) {
			return nil, cmp.Or(err, context.Cause(ctx))
		}
	}
}

// pause is what to wait for before another try: a change, or else a time.
type pause struct {
	changed <-chan struct{}
	longest time.Duration
}

func (p *pause) wait(ctx context.Context) bool {
	select {
	case <-p.changed:
	case <-time.After(p.longest):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// tryUse returns a process, an error, or a pause. An error beside a pause says what is waited
// for. left is how much longer the request may wait for room.
func (s *Server) tryUse(at seat, in session, left time.Duration) (*process, *pause, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasEnded(at, in) {
		return nil, nil, errEnded
	}
	if p := s.processes[at]; p != nil {
		if p.stopping() {
			return nil, &pause{s.changed, roomTime}, nil
		}
		p.users, p.spare = p.users+1, false
		return p, nil, nil
	}
	b, _ := s.backOffs.Get(at.owner)
	if left := time.Until(b.until); left > patience {
		return nil, nil, fmt.Errorf("%w; it is tried again in %s", b.cause, left.Round(time.Second))
	} else if left > 0 {
		return nil, &pause{longest: left}, nil
	}
	if len(s.processes) >= s.command.MaxProcesses {
		again, err := s.makeRoom(at.owner, left)
		return nil, again, err
	}
	p, err := s.start(at)
	if err != nil {
		s.failed(at.owner, err)
		return nil, nil, err
	}
	s.processes[at] = p
	return p, nil, nil
}

// announce wakes the requests that wait for a change. The lock is held.
func (s *Server) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) failed(owner string, cause error) {
	b, _ := s.backOffs.Get(owner)
	pause := min(max(2*b.pause, firstPause), longestPause)
	s.backOffs.Add(owner, backOff{pause: pause, until: time.Now().Add(pause), cause: cause})
	s.log.Warn("the command failed", "cause", s.redactor.Load().Text(cause.Error()))
}

// retire ends the GET streams too, so that clients open them at the new server.
func (s *Server) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
	for _, p := range s.processes {
		p.review()
	}
	for at := range s.listeners {
		s.endStreams(at)
	}
}
