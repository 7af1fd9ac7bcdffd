package audit

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	// drainTime is how long Run goes on storing after its context ends.
	drainTime  = 3 * time.Second
	minBackoff = 20 * time.Millisecond
	maxBackoff = time.Second
)

// Options configures a Log.
type Options struct {
	// Retention is how long records are kept. Zero means forever.
	Retention time.Duration
	// Copy, if set, also gets every line once it is durable. If Copy fails or is too slow, it
	// misses lines; the log never waits for it.
	Copy io.Writer
	// Index is where the log's values are indexed. If it is nil, the index is kept in the log's store.
	Index index.Index
	// Log must not block.
	Log *slog.Logger
}

// Log appends to this process's chain and reads the chains of all processes. It
// is safe for concurrent use.
type Log struct {
	store     store.Store
	keys      *keyring.Keyring
	retention time.Duration
	logger    *slog.Logger

	chains   chains
	searcher searcher
	indexer  *indexer
	queue    *queue
	writer   *writer
	copier   *copier
	tally    *tally
	rations  *rations
	// storingCounts is a lock that a context can give up on.
	storingCounts chan struct{}
}

// New returns a log that stores nothing until Run is called.
func New(s store.Store, k *keyring.Keyring, o Options) *Log {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	if o.Index == nil {
		o.Index = index.New(s, k, o.Retention)
	}
	l := &Log{
		store: s, keys: k, retention: o.Retention, logger: o.Log,
		chains: newChains(s, k), queue: newQueue(), copier: newCopier(o.Copy, o.Log), tally: newTally(), rations: newRations(s, o.Log),
		storingCounts: make(chan struct{}, 1),
	}
	l.writer = newWriter(l)
	l.searcher = searcher{chains: l.chains, index: o.Index, maxTail: maxTail}
	l.indexer = newIndexer(l, o.Index)
	return l
}

// Append queues a record and waits until it is durable. The writes in with go into the same
// commit, and are applied only if the record is stored. Append returns their results. The
// caller must not change them afterwards.
//
// After any error but ErrClosed the record and its writes stay queued, and are stored as soon as
// the store allows. While the store is known to be failing, Append returns its error at once.
func (l *Log) Append(ctx context.Context, r Record, with ...store.Write) ([]store.Result, error) {
	return l.await(ctx, newItem(l.keys, r, with))
}

func (l *Log) await(ctx context.Context, it *item) ([]store.Result, error) {
	l.rations.charge(it.owner, it.size)
	if err := l.queue.add(it); err != nil {
		return nil, err
	}
	select {
	case a := <-it.answer:
		return a.results, a.err
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the audit log: %w", ctx.Err())
	}
}

// Err returns the store's error while it is failing to take records, and otherwise nil. It takes
// no lock.
func (l *Log) Err() error { return l.queue.err() }

// Run stores queued records, indexes them and applies retention. When ctx ends it spends a few
// seconds at most on what is still queued, then returns. Call it once.
func (l *Log) Run(ctx context.Context) {
	var background sync.WaitGroup
	defer background.Wait()
	drained := make(chan struct{})
	defer close(drained)
	background.Go(func() { l.indexer.run(ctx, drained) })
	background.Go(func() { l.maintain(ctx) })

	go l.copier.run()
	defer l.copier.close()

	draining, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	allQueued := make(chan struct{})
	background.Go(func() {
		l.keepCounts(ctx)
		close(allQueued)
		sleep(draining, drainTime)
		giveUp()
	})

	for draining.Err() == nil && l.queue.wait(allQueued) {
		runtime.Gosched() // calls that are ready to run add their records to this batch
		l.flush(draining)
	}
	if lost := l.queue.close(); lost > 0 {
		l.logger.Error("stopping with audit records that were not stored", "records", lost)
	}
}

// flush stores the next batch, trying until it succeeds or ctx ends.
func (l *Log) flush(ctx context.Context) {
	b := l.writer.prepare(l.queue.take())
	for backoff := minBackoff; ctx.Err() == nil; backoff = min(2*backoff, maxBackoff) {
		results, err := l.writer.commit(ctx, b)
		if err == nil {
			l.copier.add(b.lines)
			if recovered := l.queue.stored(results); recovered {
				l.logger.Info("the audit log is being stored again")
			}
			return
		}
		if first := l.queue.fail(fmt.Errorf("storing the audit log: %w", err)); first {
			l.logger.Error("the audit log cannot be stored; retrying", "error", err)
		}
		sleep(ctx, backoff)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func newID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}
