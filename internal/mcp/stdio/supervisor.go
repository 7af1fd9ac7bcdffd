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

// A process that fails before it has answered a call is started again after a back-off, which
// doubles each time. A request waits out a back-off of up to longestWait, and is refused during
// a longer one.
const (
	firstBackOff   = 100 * time.Millisecond
	longestBackOff = 10 * time.Second
	longestWait    = time.Second
	maxBackOffs    = 4096
)

// supervisor starts, shares and stops the processes of one command.
type supervisor struct {
	pool    *Pool
	command *config.Command
	// limit is the size of the largest message from a process.
	limit       int64
	initTimeout time.Duration
	log         *slog.Logger
	redactor    atomic.Pointer[redact.Redactor]

	// mu guards the fields below, and the changing state of every process.
	mu sync.Mutex
	// processes holds each until it has exited, so that processes.max also counts those that
	// are stopping.
	processes map[processKey]*process
	backOffs  *simplelru.LRU[string, backOff] // by owner
	// getStreams are the open GET streams, oldest first. They outlive a process that crashes.
	getStreams map[processKey][]*stream
	ended      endedSessions
	// changed is closed, and replaced, when a process has become idle or has exited.
	changed chan struct{}
	// retired is set once no config uses the command.
	retired bool
}

// processKey says whom a process serves.
type processKey struct {
	owner string
	// session is empty if the owner's sessions share the process, or if it serves none.
	session session
	// stateless is set for the process that serves the owner's stateless requests. It is not
	// shared with sessions, because a server may hold a connection to the revision of MCP in
	// which that began.
	stateless bool
}

type backOff struct {
	length time.Duration
	until  time.Time
	cause  error
}

func newSupervisor(p *Pool, u *config.Upstream, limit int64) *supervisor {
	backOffs, _ := simplelru.NewLRU[string, backOff](maxBackOffs, nil) // fails only for a size below one
	initTimeout := usualInitTimeout
	if u.Unlisted.Untimed() {
		initTimeout = longestKeep
	}
	return &supervisor{
		pool: p, command: u.Command, limit: limit, initTimeout: initTimeout, log: p.log.With("upstream", u.Name),
		processes: map[processKey]*process{}, backOffs: backOffs, getStreams: map[processKey][]*stream{},
		ended: newEndedSessions(), changed: make(chan struct{}),
	}
}

// keyFor returns the key of the process that serves a session. in may be empty.
func (s *supervisor) keyFor(owner string, in session) processKey {
	if s.command.PerCaller {
		return processKey{owner: owner}
	}
	return processKey{owner: owner, session: in}
}

// use returns the process for a key, and starts it if need be. It fails with errEnded if the
// session in, which may be empty, is over. The caller must release the process.
func (s *supervisor) use(ctx context.Context, key processKey, in session) (*process, error) {
	giveUp := time.Now().Add(roomTime)
	for {
		p, again, err := s.tryUse(key, in, time.Until(giveUp))
		if again == nil {
			return p, err
		}
		if !again.wait(ctx) {
			return nil, cmp.Or(err, context.Cause(ctx))
		}
	}
}

// pause says when to try again: once changed is closed, or at the latest after longest.
type pause struct {
	changed <-chan struct{}
	longest time.Duration
}

// wait reports false if ctx has ended.
func (p *pause) wait(ctx context.Context) bool {
	select {
	case <-p.changed:
	case <-time.After(p.longest):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// tryUse returns a process, an error, or a pause. An error that comes with a pause is the one to
// report if the request ends during that pause. left is how much longer it may wait for room.
func (s *supervisor) tryUse(key processKey, in session, left time.Duration) (*process, *pause, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasEnded(key, in) {
		return nil, nil, errEnded
	}
	if p := s.processes[key]; p != nil {
		if p.stopping() {
			return nil, &pause{s.changed, roomTime}, nil
		}
		p.users++
		p.spare = false
		return p, nil, nil
	}
	b, _ := s.backOffs.Get(key.owner)
	wait := time.Until(b.until)
	if wait > longestWait {
		return nil, nil, fmt.Errorf("%w; it is tried again in %s", b.cause, wait.Round(time.Second))
	}
	if wait > 0 {
		return nil, &pause{longest: wait}, nil
	}
	if len(s.processes) >= s.command.MaxProcesses {
		again, err := s.makeRoom(key.owner, left)
		return nil, again, err
	}
	p, err := startProcess(s, key)
	if err != nil {
		s.backOff(key.owner, err)
		return nil, nil, err
	}
	s.processes[key] = p
	return p, nil, nil
}

// findInitialized returns a session's process if that is running and its initialize has begun,
// and otherwise nil. It fails only with errEnded.
func (s *supervisor) findInitialized(owner string, in session) (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := s.keyFor(owner, in)
	if s.hasEnded(key, in) {
		return nil, errEnded
	}
	if p := s.processes[key]; p != nil && p.handshake.begun() && !p.stopping() {
		return p, nil
	}
	return nil, nil
}

// needsSessions reports whether one of an owner's processes has shown that the server does not
// speak the stateless revision.
func (s *supervisor) needsSessions(owner string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, p := range s.processes {
		if key.owner == owner && p.needsSession && p.handshake.begun() && !p.stopping() {
			return true
		}
	}
	return false
}

// move files a process under another key. The lock is held.
func (s *supervisor) move(p *process, to processKey) {
	delete(s.processes, p.key)
	s.processes[to], p.key = p, to
}

// announce wakes the requests that wait for a change. The lock is held.
func (s *supervisor) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// backOff delays the next start of a process for an owner. The lock is held.
func (s *supervisor) backOff(owner string, cause error) {
	last, _ := s.backOffs.Get(owner)
	length := min(max(2*last.length, firstBackOff), longestBackOff)
	s.backOffs.Add(owner, backOff{length: length, until: time.Now().Add(length), cause: cause})
	s.log.Warn("the command failed", "cause", s.redactor.Load().Text(cause.Error()))
}

// retire has each process stop once its work is done. It ends the GET streams at once, so that
// clients open them again at the new config's server.
func (s *supervisor) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
	for _, p := range s.processes {
		p.stopIfIdle()
	}
	for key := range s.getStreams {
		s.endGetStreams(key)
	}
}
