// Package jobs is a durable queue of background work. Any gateway may run a job, and each job
// runs at least once.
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

// Handler makes one attempt at a job. tries is the number of earlier attempts that ran to
// their end. It returns how long to wait before the next attempt, or Finished.
type Handler[T any] func(ctx context.Context, job T, tries int) time.Duration

// Finished is what a Handler returns for a job that needs no more attempts.
const Finished time.Duration = -1

type record[T any] struct {
	Job   T   `json:"job"`
	Tries int `json:"tries"`
}

// New returns a queue. A job is dropped if it has been due for lifetime and no gateway has
// taken it.
func New[T any](name string, lifetime time.Duration, s store.Store, k *keyring.Keyring, log *slog.Logger) *Queue[T] {
	return &Queue[T]{name: "jobs/" + name, lifetime: lifetime, store: s, keys: k, log: log, wake: make(chan struct{}, 1)}
}

// Add returns the write that queues a job, unless one with its id is queued. Commit
// it together with the change that calls for the job, and then call Wake.
func (q *Queue[T]) Add(id string, job T) store.Write {
	return q.write(q.name+"/"+id, store.Absent, record[T]{Job: job}, 0)
}

// Wake makes Run look for jobs now, instead of at its next poll.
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
	slots := make(chan struct{}, workers)
	ticker := time.NewTicker(pollTime)
	defer ticker.Stop()
	for {
		members, _ := q.store.Range(ctx, q.name, store.Page{Limit: workers}) // an outage is reported elsewhere
		for _, m := range members {
			if m.Score > q.store.Now().UnixMicro() || len(slots) == workers {
				break
			}
			if r, token, ok := q.take(ctx, m); ok {
				slots <- struct{}{}
				running.Go(func() {
					q.do(ctx, m.Key, token, r, handle)
					<-slots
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

// take claims a job by making it due one leaseTime from now, so that no other gateway starts
// it. It reports whether this gateway should run the job.
func (q *Queue[T]) take(ctx context.Context, m store.Member) (record[T], store.Token, bool) {
	r, err := keyring.UnsealValue[record[T]](q.keys, m.Key, m.Value)
	w := q.write(m.Key, m.Token, r, leaseTime)
	if err != nil { // a newer gateway may have written it; postpone it, so that it does not block later jobs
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
			r.Tries++
			if wait != Finished {
				w = q.write(key, token, r, wait)
			}
			_, _ = store.Swap(context.WithoutCancel(ctx), q.store, w) // if this fails, the lease ends and the job runs again
			return
		}
	}
}
