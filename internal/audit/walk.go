package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// Verify checks every chain in the store. What is wrong with them is in the
// report; an error means that the store could not be read.
func (l *Log) Verify(ctx context.Context) (Report, error) {
	report, err := l.walk(ctx, io.Discard)
	if err != nil {
		return Report{}, fmt.Errorf("verifying the audit log: %w", err)
	}
	return report, nil
}

// walker checks the chains in the store while others append to and trim them.
type walker struct {
	checker
	log *Log
	out io.Writer
}

// walk checks every chain and writes its lines to out.
func (l *Log) walk(ctx context.Context, out io.Writer) (Report, error) {
	w := walker{checker: newChecker(l.keys.PublicKeys()), log: l, out: out}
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
	if r.Rebuilt != 0 {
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
// far as that head, even while the chain grows.
func (w *walker) chain(ctx context.Context, chain string, listedBy store.Token) error {
	h, err := w.head(ctx, chain, listedBy)
	if err != nil {
		return err
	}
	last, err := w.log.chains.lastEntry(ctx, chain, 0)
	if err != nil {
		return err
	}
	t := newChainState()
	for after := store.Position(0); after < last.Position; {
		entries, err := w.log.store.Read(ctx, logName(chain), store.Span{After: after, Limit: maxRead})
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			break
		}
		for _, e := range entries {
			if err := w.entry(ctx, chain, t, e); err != nil {
				return err
			}
			after = e.Position
		}
	}
	if t.seq >= h.Seq {
		return nil
	}
	_, err = w.absent(ctx, chain, t.seq+1, h.Seq)
	return err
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
	_, err = w.out.Write(lines)
	return err
}

// skip moves past the records that are absent before l. If retention deleted them during this
// walk, it writes a marker that says so into the export.
func (w *walker) skip(ctx context.Context, t *chainState, l line) error {
	expired, err := w.absent(ctx, l.Chain, t.seq+1, l.Seq-1)
	if err == nil && expired && t.seq > 0 {
		err = writeLine(w.out, mustMarshal(newMarker(typeExportTrim, l.Chain)))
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
