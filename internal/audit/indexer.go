package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/terms"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	// indexEvery is how often a process indexes its own chain, and tidyEvery how often it tidies the index.
	indexEvery = time.Second
	tidyEvery  = 3 * time.Second
	// maxIdle is the longest that the indexer sleeps while this process stores nothing.
	maxIdle = 10 * time.Minute
	// lastIndexTime is how long a process that stops may spend on indexing its last records.
	lastIndexTime = time.Second
	// abandonedAfter is how long a batch is left to the process that wrote it.
	abandonedAfter = 5 * time.Second

	// The search for abandoned chains reads every head. So it pauses for adoptEvery, and for adoptPerChain more
	// for each chain.
	adoptEvery    = 5 * time.Second
	adoptPerChain = 20 * time.Millisecond
	// adoptRest is how many times longer than a step of an abandoned chain took the indexer then rests, so that
	// calls keep most of the CPU.
	adoptRest = 2

	// A step ends once it has read stepBytes, or has stepPostings.
	stepBytes    = 16 << 20
	stepPostings = 100_000
)

// indexer keeps the index up with the log. It works from the stored batches, so a call does not wait for it, and
// any process can go on where another has stopped.
type indexer struct {
	chains chains
	index  index.Index
	logger *slog.Logger
	// cutoff returns the position before which entries have expired.
	cutoff  func() store.Position
	warning rate.Sometimes

	// own is the writer of this process's chain, and mark is where the index is known to stand on that chain.
	own  *writer
	mark store.Position
	// These are woken whenever the index has grown.
	adoptSoon, tidySoon signal
}

func newIndexer(l *Log, to index.Index) *indexer {
	return &indexer{
		chains: l.chains, index: to, logger: l.logger, cutoff: l.cutoff, warning: rate.Sometimes{Interval: time.Minute},
		own: l.writer, adoptSoon: make(signal, 1), tidySoon: make(signal, 1),
	}
}

// run works until ctx ends. Once drained is closed it indexes the last records, since a process may live for less
// than a second.
func (ix *indexer) run(ctx context.Context, drained <-chan struct{}) {
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { ix.repeat(ctx, ix.adoptSoon, ix.adopt) })
	background.Go(func() { ix.repeat(ctx, ix.tidySoon, ix.tidy) })
	ix.repeat(ctx, ix.own.stored, ix.indexOwn)

	<-drained
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastIndexTime)
	defer cancel()
	_, _ = ix.indexOwn(last) // another process adopts what is left
}

// repeat does some work again and again, until ctx ends. The work returns the least pause before the next time.
// While it does not fail and nothing wakes it, the pauses double up to maxIdle.
func (ix *indexer) repeat(ctx context.Context, woken signal, work func(context.Context) (time.Duration, error)) {
	var idle time.Duration
	for sleep(ctx, indexEvery); ctx.Err() == nil; {
		pause, err := work(ctx)
		if err != nil && ctx.Err() == nil && !mustWait(err) {
			ix.warning.Do(func() { ix.logger.Warn("indexing the audit log is put off", "error", err) })
		}
		if err == nil {
			select {
			case <-woken:
				idle = 0
			case <-time.After(idle):
				idle = min(2*idle+pause, maxIdle)
			case <-ctx.Done():
			}
		}
		sleep(ctx, pause)
	}
}

// signal wakes one goroutine, now or when it next waits. It must have room for one value.
type signal chan struct{}

func (s signal) wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// mustWait reports whether an error means that nothing can be indexed at present. Others report those conditions.
func mustWait(err error) bool {
	return errors.Is(err, store.ErrHistoryAway) || errors.Is(err, store.ErrFull)
}

func (ix *indexer) tidy(ctx context.Context) (time.Duration, error) {
	return tidyEvery, ix.index.Tidy(ctx, ix.cutoff())
}

// indexOwn indexes what this process has stored so far. It makes no round trip if there is nothing new.
func (ix *indexer) indexOwn(ctx context.Context) (time.Duration, error) {
	for latest := store.Position(ix.own.latest.Load()); ix.mark < latest; {
		last, err := ix.step(ctx, ix.own.chain, ix.mark, endOfTime)
		if errors.Is(err, index.ErrMoved) {
			var marks map[string]store.Position
			marks, err = ix.index.Marks(ctx)
			last = marks[ix.own.chain]
		}
		if err != nil || last == ix.mark {
			return indexEvery, err
		}
		ix.mark = last
	}
	return indexEvery, nil
}

// adopt indexes the chains whose processes do not: those that have died, and those from before the index. It
// also mends this process's chain if the index has lost a part of it.
func (ix *indexer) adopt(ctx context.Context) (time.Duration, error) {
	ends, err := ix.chains.ends(ctx)
	if err != nil {
		return adoptEvery, err
	}
	pause := adoptEvery + time.Duration(len(ends))*adoptPerChain
	if len(ends) == 0 {
		return pause, nil
	}
	marks, err := ix.index.Marks(ctx)
	if err != nil {
		return adoptEvery, err
	}
	// A process that dies in a commit can leave a batch past its head, so one chain is read whatever its head says.
	// The order of a map also keeps several gateways from taking the same chain first.
	probe := rand.N(len(ends))
	for chain, end := range ends {
		if probe--; probe == -1 || end > max(marks[chain], ix.cutoff()-1) {
			err = errors.Join(err, ix.catchUp(ctx, chain, marks[chain]))
		}
		if ctx.Err() != nil || mustWait(err) {
			return adoptEvery, err
		}
	}
	return pause, err
}

// catchUp indexes a chain, until it is done or finds that someone else is at it.
func (ix *indexer) catchUp(ctx context.Context, chain string, mark store.Position) error {
	for {
		began := time.Now()
		last, err := ix.step(ctx, chain, mark, store.PositionAt(ix.chains.store.Now().Add(-abandonedAfter)))
		if errors.Is(err, index.ErrMoved) {
			return nil
		}
		sleep(ctx, adoptRest*min(time.Since(began), time.Second))
		if err != nil || last == mark {
			return err
		}
		mark = last
	}
}

// step indexes the next batches of a chain, and returns its new mark. It does nothing unless the first of them is
// older than the position before.
func (ix *indexer) step(ctx context.Context, chain string, mark, before store.Position) (store.Position, error) {
	collector, last := terms.NewCollector(ix.chains.keys), mark
	span := store.Span{After: max(mark, ix.cutoff()-1), Limit: 1}
	for size, more := 0, true; more && size < stepBytes && len(collector.Postings) < stepPostings; {
		entries, err := ix.chains.store.Read(ctx, logName(chain), span)
		if err != nil {
			return mark, err
		}
		if len(entries) == 0 || last == mark && entries[0].Position >= before {
			break
		}
		for _, e := range entries {
			if size >= stepBytes || len(collector.Postings) >= stepPostings {
				break
			}
			read, err := ix.collect(ctx, collector, chain, e)
			if err != nil {
				return mark, fmt.Errorf("chain %q, position %d: %w", chain, e.Position, err)
			}
			size, last = size+entryCost+read, e.Position
		}
		more, span.After, span.Limit = len(entries) == span.Limit, last, nextRead(entries)
	}
	if last == mark {
		return mark, nil
	}
	ix.adoptSoon.wake()
	ix.tidySoon.wake()
	return last, ix.index.Add(ctx, index.Stretch{Chain: chain, After: mark, Last: last, Postings: collector.Postings})
}

// collect adds the postings of an entry, and returns the size of its lines.
func (ix *indexer) collect(ctx context.Context, to *terms.Collector, chain string, e store.Entry) (int, error) {
	c, err := ix.chains.contents(chain, e)
	if errors.Is(err, keyring.ErrUnreadable) && ix.hasKeyOf(ctx, chain) {
		// The entry is damaged and will never open. It must not hold up the rest of its chain.
		ix.logger.Warn("the index leaves out an audit entry", "chain", chain, "position", e.Position, "error", err)
		to.AddGap(e.Position)
		return 0, nil
	}
	for line := range bytes.Lines(c.lines) {
		to.AddLine(e.Position, line)
	}
	for _, digests := range c.cut {
		to.AddDigests(e.Position, digests)
	}
	return len(c.lines), err
}

// hasKeyOf reports whether a chain's head opens. If not, the chain may be sealed with a new secret that only other
// gateways have so far, and is left to them.
func (ix *indexer) hasKeyOf(ctx context.Context, chain string) bool {
	_, token, _ := ix.chains.loadHead(ctx, chain)
	return token != store.Absent
}
