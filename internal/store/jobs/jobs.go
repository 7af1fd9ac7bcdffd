// Package jobs is a durable queue of work that any replica may do, and that is done
// at least once.
package jobs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	pollTime = 500 * time.Millisecond
	workers  = 8
	// leaseTime is how soon the job of a gateway that has died is taken up again. A
	// job that runs for longer renews it.
	leaseTime = 5 * time.Second
)

// Queue holds the jobs of one kind.
type Queue[T any] struct {
	name     string
	lifetime time.Duration
	store    store.Store
	keys     *keyring.Keyring
	log      *slog.Logger
	wake     chan struct{}
}

// Handler does a job, for which tries earlier attempts have ended. It returns how
// long to wait before the next, or Finished.
type Handler[T any] func(ctx context.Context, job T, tries int) time.Duration

// Finished is what a Handler returns for a job that needs no more attempts.
const Finished time.Duration = -1

type record[T any] struct {
	Job   T   `json:"job"`
	Tries int `json:"tries"`
}

// New returns a queue. A job that nobody touches for lifetime is dropped.
func New[T any](name string, lifetime time.Duration, s store.Store, k *keyring.Keyring, log *slog.Logger) *Queue[T] {
	return &Queue[T]{name: "jobs/" + name, lifetime: lifetime, store: s, keys: k, log: log, wake: make(chan struct{}, 1)}
}

// Add returns the write that queues a job, unless one with its id is queued. Commit
// it together with the change that calls for the job, and then call Wake.
func (q *Queue[T]) Add(id string, job T) store.Write {
	return q.write(q.name+"/"+id, store.Absent, record[T]{Job: job}, 0)
}

// Wake saves a new job the wait for the next poll.
func (q *Queue[T]) Wake() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *Queue[T]) write(key string, old store.Token, r record[T], wait time.Duration) store.Write {
	return store.Write{
		Key: key, If: old, Token: store.NewToken(), Value: keyring.SealValue(q.keys, key, r), TTL: wait + q.lifetime,
		Join: []store.Place{{Index: q.name, Score: q.store.Now().Add(wait).UnixMicro()}},
	}
}

// Run does the jobs that are due until ctx ends.
func (q *Queue[T]) Run(ctx context.Context, handle Handler[T]) {
	var running sync.WaitGroup
	defer running.Wait()
	places := make(chan struct{}, workers)
	ticker := time.NewTicker(pollTime)
	defer ticker.Stop()
	for {
		members, _ := q.store.Range(ctx, q.name, store.Page{Limit: workers}) // an outage is reported elsewhere
		for _, m := range members {
			if m.Score > q.store.Now().UnixMicro() || len(places) == workers {
				break
			}
			if r, token, ok := q.take(ctx, m); ok {
				places <- struct{}{}
				running.Go(func() {
					q.do(ctx, m.Key, token, r, handle)
					<-places
					q.Wake()
				})
			}
		}
		select {
		case <-q.wake:
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// take moves a job's time on by a lease, so that no other replica begins it.
func (q *Queue[T]) take(ctx context.Context, m store.Member) (record[T], store.Token, bool) {
	r, err := keyring.UnsealValue[record[T]](q.keys, m.Key, m.Value)
	w := q.write(m.Key, m.Token, r, leaseTime)
	if err != nil { // perhaps a newer replica's; it must not block those behind it
		q.log.Warn("a queued job cannot be read", "error", err)
		w.Value = m.Value
	}
	result, _ := store.Swap(ctx, q.store, w)
	return r, w.Token, result.Applied && err == nil
}

func (q *Queue[T]) do(ctx context.Context, key string, token store.Token, r record[T], handle Handler[T]) {
	done := make(chan time.Duration)
	go func() { done <- handle(ctx, r.Job, r.Tries) }()
	renew := time.NewTicker(leaseTime / 3)
	defer renew.Stop()
	for {
		select {
		case <-renew.C:
			w := q.write(key, token, r, leaseTime)
			if result, _ := store.Swap(ctx, q.store, w); result.Applied {
				token = w.Token
			}
		case wait := <-done:
			w := store.Write{Key: key, If: token}
			if r.Tries++; wait != Finished {
				w = q.write(key, token, r, wait)
			}
			_, _ = store.Swap(context.WithoutCancel(ctx), q.store, w) // else the lease ends, and it is done again
			return
		}
	}
}
