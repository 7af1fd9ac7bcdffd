package audit

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/store"
)

// Scan calls visit with every record that the query selects, the most recently recorded first, until
// visit returns false. Unlike List it has no pages, and it gives an intent even if its call has a
// record too. missing says why the log may lack some of those records, or is empty. Scan does not rely on
// the index, and fails if the history is away.
func (l *Log) Scan(ctx context.Context, q Query, visit func(Record) bool) (missing string, _ error) {
	if err := store.HistoryOf(l.store).CheckHistory(ctx); err != nil { // Redis may not know all the chains
		return "", fmt.Errorf("reading the audit log: %w", err)
	}
	selects := l.Filter(q)
	for e, err := range l.chains.merged(ctx, l.chains.floor(q.Since)) {
		if err != nil {
			return "", fmt.Errorf("reading the audit log: %w", err)
		}
		lines, err := l.chains.open(e.chain, e.Entry)
		if err != nil {
			missing = unreadable
		}
		for text := range linesBackward(lines) {
			var r Record
			if json.Unmarshal(text, &r, lenient) != nil {
				missing = "a record in the audit log cannot be read"
			} else if selects(r) && !visit(r) {
				return missing, nil
			}
		}
	}
	if missing != "" {
		return missing, nil
	}
	return l.chains.deletedSince(ctx, l.store.TimeOf(q.Since))
}

// deletedSince says why records that were stored after t, on the store's clock, may be gone. It
// returns "" if there is no such reason.
func (cs chains) deletedSince(ctx context.Context, t time.Time) (string, error) {
	r, err := cs.loadRegistry(ctx)
	switch since := max(store.PositionAt(t), 0); {
	case err != nil:
		return "", fmt.Errorf("reading the audit log: %w", err)
	case r.Rebuilt > since || cs.store.Loss().Found.After(t) || store.HistoryOf(cs.store).HistoryLost().After(t):
		return "the store has lost data in that time", nil
	case r.Horizon > since:
		return "audit.retention has deleted the oldest records of that time; choose a shorter time", nil
	default:
		return "", nil
	}
}

// LostFromRun says why the store may have lost records of a run that has one from t, on the store's
// clock. It returns "" if there is no such reason.
func (l *Log) LostFromRun(t time.Time) string {
	switch loss := l.store.Loss(); {
	case loss.Found.After(t) || store.HistoryOf(l.store).HistoryLost().After(t):
		return "the store has lost data since the run began"
	case loss.Open:
		return "the store has lost data, and the run may have begun before that"
	default:
		return ""
	}
}
