// Package redisstore is the store that replicas share: Redis 6.2 or later, or
// Valkey, as one primary, behind Sentinels or as a Cluster.
package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

// timeout bounds one round trip, together with its time in a queue.
const timeout = 2 * time.Second

var (
	errClosed  = errors.New("the store is closed")
	errTimeout = fmt.Errorf("no answer from Redis within %v", timeout)
	errLimit   = errors.New("the limit must be at least 1")
	errReply   = errors.New("unexpected reply from Redis")
)

// Options adjusts Open.
type Options struct {
	// AllowEviction accepts a Redis that may drop keys when memory is short.
	AllowEviction bool
	// Replicas is how many replicas must confirm each commit.
	Replicas int
	// TLS replaces the defaults of a rediss:// URL.
	TLS *tls.Config
	// Log takes warnings. Nil discards them.
	Log *slog.Logger
}

// Store is a store.Store in Redis.
type Store struct {
	client   redis.UniversalClient
	waiters  redis.UniversalClient // for blocking reads, which must not starve the rest
	cluster  *redis.ClusterClient  // client, if it is one
	replicas int

	clock   clock
	commits *batcher[commit, []store.Result]
	gets    *batcher[[]string, []row]

	life    context.Context // ends when Close is called
	stop    context.CancelFunc
	workers sync.WaitGroup
	close   func() error
}

var _ store.Store = (*Store)(nil)

// Open connects to a redis://, rediss:// or unix:// URL, and refuses a server
// that cannot keep the store's promises. No error shows the URL's password.
func Open(ctx context.Context, url string, opts Options) (*Store, error) {
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	target, err := parseURL(url, opts.TLS)
	if err != nil {
		return nil, err
	}
	s := &Store{replicas: opts.Replicas}
	s.life, s.stop = context.WithCancel(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	s.commits = newBatcher(s.life, s.sendCommits)
	s.gets = newBatcher(s.life, s.sendGets)

	if err = s.connect(ctx, target, opts); err == nil {
		err = s.startClock(ctx)
	}
	if err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("redis at %s: %w", target.Addr, err)
	}
	s.workers.Go(s.commits.run)
	s.workers.Go(s.gets.run)
	s.workers.Go(s.followClock)
	return s, nil
}

// Ping implements store.Store. It sends an empty commit, which a
// replica refuses, as does a server that is loading or out of memory or disk.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.Commit(ctx, store.Batch{})
	return err
}

// Shared implements store.Store.
func (s *Store) Shared() bool { return true }

// Close ends all calls and connections.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	s.stop()
	err := errors.Join(s.client.Close(), s.waiters.Close())
	s.workers.Wait()
	return err
}

// reply is the end of a call that another goroutine made.
type reply[T any] struct {
	value T
	err   error
}

// roundTrip calls send with a deadline. It returns as soon as ctx or life ends,
// which go-redis does not notice while it waits for the server.
func roundTrip[T any](ctx, life context.Context, send func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	done := make(chan reply[T], 1)
	go func() {
		value, err := send(ctx)
		done <- reply[T]{value, err}
	}()
	return await(ctx, life, done)
}

func await[T any](ctx, life context.Context, done <-chan reply[T]) (value T, err error) {
	select {
	case r := <-done:
		if r.err == nil {
			return r.value, nil
		}
		if deadline, _ := ctx.Deadline(); time.Now().Before(deadline) {
			return value, r.err
		}
		// The socket's deadline came first, but the context says whose it was.
		<-ctx.Done()
	case <-ctx.Done():
	case <-life.Done():
		return value, errClosed
	}
	return value, context.Cause(ctx)
}
