package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// A walk reads from minPage to maxPage entries at once, and aims at pageBytes.
const (
	minPage   = 16
	maxPage   = 256
	pageBytes = 4 << 20
)

// Verify checks every chain in the store. What is wrong with them is in the
// report; an error means that the store could not be read.
func (l *Log) Verify(ctx context.Context) (Report, error) {
	report, err := l.walk(ctx, window{}, &exporter{to: io.Discard})
	if err != nil {
		return Report{}, fmt.Errorf("verifying the audit log: %w", err)
	}
	return report, nil
}

// walker checks the chains in the store while others append to and trim them.
type walker struct {
	checker
	log    *Log
	window window
	out    *exporter
}

// walk checks the part of each chain that may hold records of a period, and writes the batches that do to out.
func (l *Log) walk(ctx context.Context, period window, out *exporter) (Report, error) {
	w := walker{checker: newChecker(l.keys.PublicKeys()), log: l, window: period, out: out}
	err := w.all(ctx)
	if errors.Is(err, keyring.ErrUnreadable) {
		w.fault(err.Error())
		return w.report, nil
	}
	w.report.Sealed = true
	return w.report, err
}

func (w *walker) all(ctx context.Context) error {
	if err := w.log.ensureListed(ctx); err != nil {
		return err
	}
	r, err := w.log.chains.loadRegistry(ctx)
	if err != nil {
		return err
	}
	if r.Rebuilt > w.window.first() {
		found := time.UnixMicro(int64(r.Rebuilt)).UTC().Format(time.RFC3339)
		w.fault("the store had lost its list of chains at " + found + ": whole chains may be missing")
	}
	for _, chain := range r.ids() {
		if err := w.chain(ctx, chain, r.token); err != nil {
			return err
		}
	}
	return nil
}

// chain checks one chain. It reads the head before the log, so the log must reach at least as
// far as that head, even while the chain grows. It also checks the entries on either side of the
// window, since only they can show that none is missing at its edges.
func (w *walker) chain(ctx context.Context, chain string, listedBy store.Token) error {
	h, err := w.head(ctx, chain, listedBy)
	if err != nil || h.Position != 0 && h.Position < w.window.first() {
		return err
	}
	t, after, err := w.start(ctx, chain)
	if err != nil {
		return err
	}
	for e, err := range w.log.chains.forward(ctx, chain, after) {
		if err == nil {
			err = w.entry(ctx, chain, t, e)
		}
		if err != nil || e.Position > w.window.last(h) {
			return err
		}
	}
	if t.seq >= h.Seq {
		return nil
	}
	_, err = w.absent(ctx, chain, t.seq+1, h.Seq)
	return err
}

// start returns the state of a chain after its last entry before the window, and that entry's position.
// If there is none, or it cannot be read, the chain is checked from its first record.
func (w *walker) start(ctx context.Context, chain string) (*chainState, store.Position, error) {
	t := newChainState()
	if w.window.first() == 0 {
		return t, 0, nil
	}
	e, err := w.log.chains.lastEntry(ctx, chain, w.window.first())
	if err != nil || e.Position == 0 {
		return t, 0, err
	}
	lines, _ := w.log.chains.open(chain, e) // the walk from the start reports it
	for text := range linesBackward(lines) {
		if l, ok := parseLine(text); ok {
			t.skipTo(l)
			w.follow(t, l)
			return t, e.Position, nil
		}
	}
	return t, 0, nil
}

// forward yields a chain's entries after a position, at least up to the one that is last now. It stops
// after it yields an error.
func (cs chains) forward(ctx context.Context, chain string, after store.Position) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		last, err := cs.lastEntry(ctx, chain, 0)
		for span := (store.Span{After: after, Limit: minPage}); err == nil && span.After < last.Position; {
			var entries []store.Entry
			if entries, err = cs.store.Read(ctx, logName(chain), span); len(entries) == 0 {
				break
			}
			largest := 1
			for _, e := range entries {
				if !yield(e, nil) {
					return
				}
				span.After, largest = e.Position, max(largest, len(e.Data))
			}
			span.Limit = max(minPage, min(2*span.Limit, pageBytes/largest, maxPage))
		}
		if err != nil {
			yield(store.Entry{}, err)
		}
	}
}

// head returns a chain's head, or the zero head if it has none. A head can be missing for a
// moment, while retention removes the chain or its process registers it again. Both change the
// registry, so a missing head is a fault only if the registry was the same before and after
// the read.
func (w *walker) head(ctx context.Context, chain string, before store.Token) (head, error) {
	for {
		h, token, err := w.log.chains.loadHead(ctx, chain)
		if err != nil || token != store.Absent {
			return h, err
		}
		r, err := w.log.chains.loadRegistry(ctx)
		if err != nil || r.removed(chain) || r.Chains[chain].Expired {
			return head{}, err
		}
		if r.token == before {
			w.fault(fmt.Sprintf("chain %q: its head is missing or was changed, so its end may have been cut", chain))
			return head{}, nil
		}
		before = r.token
	}
}

func (w *walker) entry(ctx context.Context, chain string, t *chainState, e store.Entry) error {
	lines, err := w.log.chains.open(chain, e)
	if err != nil {
		w.chainFault(chain, t.seq+1, fmt.Sprintf("the entry at position %d: %v", e.Position, err))
		return nil
	}
	for text := range bytes.Lines(lines) {
		l, ok := parseLine(text[:len(text)-1])
		if !ok || l.Format != lineFormat {
			w.chainFault(chain, t.seq+1, "written by a newer toolgw")
			continue
		}
		if l.Seq > t.seq+1 {
			if err := w.skip(ctx, t, l); err != nil {
				return err
			}
		}
		w.follow(t, l)
	}
	if !w.window.wants(lines) {
		w.out.gap = cmp.Or(w.out.gap, typeExportSkip)
		return nil
	}
	return w.out.write(chain, lines)
}

// skip moves past the records that are absent before l. If retention deleted them during this
// walk, the export gets a marker that says so.
func (w *walker) skip(ctx context.Context, t *chainState, l line) error {
	expired, err := w.absent(ctx, l.Chain, t.seq+1, l.Seq-1)
	if expired {
		w.out.gap = typeExportTrim
	}
	t.skipTo(l)
	return err
}

// absent is called for a range of records that are not in the store. It reports whether
// retention deleted them, and records a fault if not.
func (w *walker) absent(ctx context.Context, chain string, from, to uint64) (expired bool, err error) {
	r, err := w.log.chains.loadRegistry(ctx)
	if err != nil {
		return false, err
	}
	first := r.Chains[chain].First
	if r.removed(chain) || to < first {
		return true, nil
	}
	w.missing(chain, max(from, first), to)
	return false, nil
}
