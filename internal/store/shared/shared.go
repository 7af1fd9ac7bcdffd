// Package shared lets several processes of one machine use one embedded store at the same time.
//
// Only one process can open the store. That one is its host, and answers the others on a Unix socket in the
// store's folder. When the host has gone, the next process that needs the store opens it, and is the host
// from then on. To the packages above, the processes are replicas, as they are on Redis.
package shared

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
)

const (
	// requestTime bounds a request, apart from the time for which a read is meant to wait.
	requestTime = 30 * time.Second
	// hostPoll is the pause before the next try while there is no host.
	hostPoll = 10 * time.Millisecond
)

var errClosed = errors.New("the store is closed")

// Store is a store.Store in a folder that other processes may be using.
type Store struct {
	dir  string
	log  *slog.Logger
	life context.Context // ends when Close is called
	stop context.CancelFunc

	hosting sync.Mutex
	host    *host // nil until this process is the host

	mu sync.Mutex
	// The host's clock showed heard, or later, at heardAt. shown is the latest time that Now has returned.
	heard, heardAt, shown time.Time
	loss                  store.Loss
}

var _ store.Store = (*Store)(nil)

// Open uses the store in dir, and creates it if it does not exist.
func Open(ctx context.Context, dir string, log *slog.Logger) (*Store, error) {
	s := &Store{dir: dir, log: log}
	s.life, s.stop = context.WithCancel(context.Background())
	if err := s.Ping(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// do has the host carry out a request. If the host goes away, the request goes to the next one. A commit that
// the first may have applied fails with errInDoubt instead.
func (s *Store) do(ctx context.Context, q request) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTime+q.Span.Wait)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	for {
		if s.life.Err() != nil {
			return reply{}, errClosed
		}
		if err := ctx.Err(); err != nil {
			return reply{}, err
		}
		r, err := s.try(ctx, q)
		if !errors.Is(err, errNoHost) {
			s.hear(r)
			return r, err
		}
		time.Sleep(hostPoll)
	}
}

func (s *Store) try(ctx context.Context, q request) (reply, error) {
	s.hosting.Lock()
	h := s.host
	s.hosting.Unlock()
	if h == nil {
		r, err := ask(ctx, s.dir, q)
		if !errors.Is(err, errNoHost) {
			return r, err
		}
		if h, err = s.becomeHost(); err != nil {
			return reply{}, err
		}
	}
	return q.applyTo(ctx, h.store)
}

// becomeHost fails with errNoHost while another process, which is starting or stopping, has the store open.
func (s *Store) becomeHost() (_ *host, err error) {
	s.hosting.Lock()
	defer s.hosting.Unlock()
	if s.life.Err() != nil {
		return nil, errClosed
	}
	if s.host == nil {
		s.host, err = startHost(s.dir, s.log)
	}
	if errors.Is(err, embedded.ErrLocked) {
		err = fmt.Errorf("%w: %w", errNoHost, err)
	}
	return s.host, err
}

// hear takes the host's clock and loss from a reply.
func (s *Store) hear(r reply) {
	if r.Now.IsZero() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); s.heard.IsZero() || r.Now.After(s.heard.Add(now.Sub(s.heardAt))) {
		s.heard, s.heardAt = r.Now, now
	}
	s.loss = r.Loss
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	r, err := s.do(ctx, request{Method: get, Keys: keys})
	return r.Records, err
}

// Range implements store.Store.
func (s *Store) Range(ctx context.Context, index string, page store.Page) ([]store.Member, error) {
	r, err := s.do(ctx, request{Method: list, Name: index, Page: page})
	return r.Members, err
}

// Read implements store.Store.
func (s *Store) Read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	r, err := s.do(ctx, request{Method: read, Name: log, Span: span})
	return r.Entries, err
}

// Entries implements store.Store.
func (s *Store) Entries(ctx context.Context, log string, at ...store.Position) ([]store.Entry, error) {
	r, err := s.do(ctx, request{Method: entries, Name: log, At: at})
	return r.Entries, err
}

// Trim implements store.Store.
func (s *Store) Trim(ctx context.Context, log string, before store.Position) error {
	_, err := s.do(ctx, request{Method: trim, Name: log, Before: before})
	return err
}

// Ping implements store.Store.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.do(ctx, request{Method: ping})
	return err
}

// Accept implements store.Store.
func (s *Store) Accept(ctx context.Context, loss store.Loss) error {
	_, err := s.do(ctx, request{Method: accept, Loss: loss})
	return err
}

// Loss implements store.Store.
func (s *Store) Loss() store.Loss {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loss
}

// Now implements store.Store.
func (s *Store) Now() time.Time {
	now := s.TimeOf(time.Now())
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.After(s.shown) {
		s.shown = now
	}
	return s.shown
}

// TimeOf implements store.Store. Like the host's clock, it follows the wall clock whenever that is ahead.
func (s *Store) TimeOf(t time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); now.Round(0).After(s.heard.Add(now.Sub(s.heardAt) + time.Millisecond)) {
		s.heard, s.heardAt = now.Round(0), now
	}
	return s.heard.Add(store.Elapsed(s.heardAt, t))
}

// Skew implements store.Store.
func (s *Store) Skew() time.Duration { return time.Until(s.Now()) }

// Settle implements store.Store. There is never anything to wait for.
func (s *Store) Settle(context.Context) error { return nil }

// Room implements store.Store, as the embedded store does.
func (s *Store) Room() error { return nil }

// Spare implements store.Store.
func (s *Store) Spare() int64 { return store.Plenty }

// Space implements store.Store. Only the process that hosts the store could tell.
func (s *Store) Space() store.Space { return store.Space{} }

// Shared implements store.Store.
func (s *Store) Shared() bool { return true }

// Close leaves the store to the other processes. A host first answers the commits that it has taken.
func (s *Store) Close() error {
	s.stop()
	s.hosting.Lock()
	defer s.hosting.Unlock()
	if s.host == nil {
		return nil
	}
	return s.host.close()
}
