package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
)

const (
	defaultLimit = 50
	maxLimit     = 1000
	maxScanLines = 5000
	maxScanBytes = 8 << 20
)

// ErrBadCursor means that a Query's cursor did not come from List.
var ErrBadCursor = errors.New("the cursor is not one that a list of calls returned")

// List returns a page of calls, the most recently recorded first. It includes intents whose
// call has no record. Each page scans a limited part of the log, so a page may be short or
// empty even though more follow. The list has ended when next is "".
func (l *Log) List(ctx context.Context, q Query) (records []Record, next string, err error) {
	from, err := parseCursor(q.Cursor)
	if err != nil {
		return nil, "", err
	}
	q.Limit = min(cmp.Or(max(q.Limit, 0), defaultLimit), maxLimit)
	p := page{query: q, selects: l.Filter(q), answered: map[string]bool{}}
	if next, err = l.fill(ctx, &p, from); err == nil {
		records, err = l.hideAnswered(ctx, p.records)
	}
	if err != nil {
		return nil, "", fmt.Errorf("listing calls: %w", err)
	}
	return records, next, nil
}

// page gathers the result of one List.
type page struct {
	query        Query
	selects      func(Record) bool
	records      []Record
	answered     map[string]bool // the ids of the call records seen so far
	lines, bytes int
}

func (p *page) full() bool {
	return len(p.records) >= p.query.Limit || p.lines >= maxScanLines || p.bytes >= maxScanBytes
}

func (p *page) add(text []byte) {
	p.lines++
	p.bytes += len(text)
	var r Record
	if json.Unmarshal(text, &r, lenient) != nil {
		return
	}
	if r.Type == TypeCall {
		p.answered[r.ID] = true
	}
	if p.selects(r) && (r.Type == TypeCall || !p.answered[r.ID]) {
		p.records = append(p.records, r)
	}
}

// fill scans from a cursor until the page is full, and returns where it stopped.
func (l *Log) fill(ctx context.Context, p *page, from cursor) (next string, err error) {
	floor := max(l.cutoff(), l.chains.floor(p.query.Since))
	for e, err := range l.chains.merged(ctx, from) {
		if err != nil || e.Position < floor {
			return "", err
		}
		at := cursor{position: e.Position, chain: e.chain}
		if p.full() {
			return at.String(), nil
		}
		lines, err := l.chains.open(e.chain, e.Entry)
		if err != nil {
			l.logger.Warn("a list of calls leaves out an audit entry", "chain", e.chain, "position", e.Position, "error", err)
			p.lines++
		}
		for text := range linesBackward(lines) {
			if p.full() {
				return at.String(), nil
			}
			if at.position != from.position || at.chain != from.chain || at.skip >= from.skip {
				p.add(text)
			}
			at.skip++
		}
	}
	return "", nil
}

// hideAnswered removes the intents whose call has a record anywhere in the log.
func (l *Log) hideAnswered(ctx context.Context, records []Record) ([]Record, error) {
	var keys []string
	for _, r := range records {
		if r.Type == TypeIntent {
			keys = append(keys, pointerKey(TypeCall, r.ID))
		}
	}
	if len(keys) == 0 {
		return records, nil
	}
	pointers, err := l.store.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(records, func(r Record) bool {
		return r.Type == TypeIntent && pointers[slices.Index(keys, pointerKey(TypeCall, r.ID))].Exists()
	}), nil
}
