package stdio

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// longestKeep bounds how long a silent process is kept for a task, or for KeepHeader.
const longestKeep = 24 * time.Hour

// process is one running child: whom it serves, and whether it is still needed. Its parts carry
// the conversation with it.
type process struct {
	supervisor *supervisor
	input      *input
	calls      *calls
	requests   *serverRequests
	router     *router
	handshake  *handshake
	// ctx ends when the process is to stop, and stop ends it.
	ctx  context.Context
	stop context.CancelFunc

	// The supervisor's mutex guards the fields below.
	key processKey
	// users counts the HTTP requests that have got the process from use and not released it.
	users     int
	lastUsed  time.Time
	idleTimer *time.Timer
	tasks     tasks
	// answered is set once it has answered a request other than the handshake's.
	answered bool
	// needsSession is set if it is known not to speak the stateless revision.
	needsSession bool
	// spare is set while it has no session, and may serve its owner's next.
	spare bool
	// kept is set if its session was opened with KeepHeader.
	kept bool
}

// startProcess starts a child, and returns it with one user.
func startProcess(s *supervisor, key processKey) (*process, error) {
	if !s.pool.admit() {
		return nil, errClosed
	}
	c, err := startChild(s.command)
	if err != nil {
		s.pool.running.Done()
		return nil, fmt.Errorf("the command cannot start: %w", err)
	}
	p := &process{supervisor: s, key: key, users: 1, tasks: tasks{}}
	p.ctx, p.stop = context.WithCancel(s.pool.ctx)
	p.input = newInput(p.ctx, p.stop, c.stdin, s.log)
	p.requests = newServerRequests(&s.mu, p.input)
	p.calls = &calls{mu: &s.mu, input: p.input, requests: p.requests, onFinish: p.touch, byNumber: map[int64]*call{}}
	p.router = &router{mu: &s.mu, calls: p.calls, requests: p.requests, tasks: p.tasks, process: p}
	p.handshake = &handshake{mu: &s.mu, calls: p.calls, input: p.input, initTimeout: s.initTimeout, stop: p.stop}
	go p.run(c)
	return p, nil
}

// run reads the child's output until the process is to stop or the child fails. It then ends
// the child, fails its open calls, and removes it from the supervisor.
func (p *process) run(c *child) {
	s := p.supervisor
	defer s.pool.running.Done()
	var readers sync.WaitGroup
	stdoutClosed := make(chan struct{})
	readers.Go(func() {
		p.router.read(c.stdout, s.limit)
		close(stdoutClosed)
	})
	readers.Go(func() { logStderr(c.stderr, s.log.With("pid", c.cmd.Process.Pid), &s.redactor) })
	select {
	case <-p.ctx.Done():
	case <-c.exited:
	case <-p.input.broken:
	case <-stdoutClosed:
	}
	crashed := !p.stopping()
	p.stop()
	state := c.end(readers.Wait)
	cause := fmt.Errorf("the command's process ended (%s)", state)

	s.mu.Lock()
	defer s.mu.Unlock()
	p.calls.finishAll(cause)
	if p.idleTimer != nil {
		p.idleTimer.Stop()
	}
	switch {
	case crashed && p.answered:
		s.log.Warn("the command's process ended", "state", state)
	case crashed:
		s.backOff(p.key.owner, cause)
	}
	delete(s.processes, p.key)
	s.announce()
}

func (p *process) stopping() bool { return p.ctx.Err() != nil }

// release ends one use.
func (p *process) release() {
	p.supervisor.mu.Lock()
	defer p.supervisor.mu.Unlock()
	p.users--
	p.touch()
}

// keep obeys KeepHeader.
func (p *process) keep() {
	p.supervisor.mu.Lock()
	defer p.supervisor.mu.Unlock()
	p.kept = true
}

// saveForSession is called when a process that was started for stateless requests turns out not
// to speak that revision. It becomes a spare, for the initialize that the client will send next.
func (p *process) saveForSession() {
	s := p.supervisor
	s.mu.Lock()
	defer s.mu.Unlock()
	key := processKey{owner: p.key.owner}
	if other := s.processes[key]; other != nil {
		other.needsSession = true
		p.stop()
		return
	}
	if !p.stopping() {
		s.move(p, key)
		p.needsSession, p.spare = true, true
	}
}

// The methods below are called with the supervisor's mutex held.

func (p *process) isStateless() bool { return p.key.stateless }

// getStreams lists the GET streams of the process's sessions, newest first.
func (p *process) getStreams() []*stream {
	streams := slices.Clone(p.supervisor.getStreams[p.key])
	slices.Reverse(streams)
	return streams
}

// noteAnswer ends the owner's back-off, since the command has shown that it works.
func (p *process) noteAnswer() {
	if !p.answered {
		p.answered = true
		p.supervisor.backOffs.Remove(p.key.owner)
	}
}

// inUse reports whether a request is using the process or waiting for its answer.
func (p *process) inUse() bool { return p.users > 0 || p.calls.running > 0 }

// busy reports whether stopping the process would cut work short.
func (p *process) busy() bool { return p.inUse() || p.tasks.left() > 0 }

// hasClient reports whether a client is known to be connected.
func (p *process) hasClient() bool {
	return !p.spare && (len(p.supervisor.getStreams[p.key]) > 0 || len(p.calls.byNumber) > 0)
}

// touch starts the process's idle time again.
func (p *process) touch() {
	p.lastUsed = time.Now()
	p.stopIfIdle()
}

// stopIfIdle stops the process if it is no longer needed, or sets a timer for when that will be.
func (p *process) stopIfIdle() {
	if p.inUse() || p.stopping() {
		return
	}
	s := p.supervisor
	s.announce()
	left, idle := p.tasks.left(), s.command.Idle
	switch {
	case s.retired, p.spare && p.router.askedForRoots: // it will get no more requests, so only its tasks keep it
	case idle == 0, p.hasClient():
		return
	case p.kept:
		left = max(left, max(idle, longestKeep)-time.Since(p.lastUsed))
	default:
		left = max(left, idle-time.Since(p.lastUsed))
	}
	switch {
	case left <= 0:
		p.evict()
	case p.idleTimer != nil:
		p.idleTimer.Reset(left)
	default:
		p.idleTimer = time.AfterFunc(left, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			p.stopIfIdle()
		})
	}
}

// evict stops the process. If it may hold state, its sessions end too. Otherwise they go on,
// because a new process will serve them as well.
func (p *process) evict() {
	p.stop()
	if p.calls.mayHoldState && !p.key.stateless {
		s := p.supervisor
		s.ended.add(p.key, s.pool.now())
		s.endGetStreams(p.key)
	}
}
