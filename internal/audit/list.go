package audit

import (
	"bytes"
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

// Listing is a page of calls.
type Listing struct {
	Records []Record
	// Next is the cursor of the rest, or "" at the end.
	Next string
	// Incomplete says why calls that the query selects may be missing, or is empty.
	Incomplete string
}

// List returns a page of calls, the most recently recorded first. A call with no record is
// shown by its last intent. Each page scans a limited part of the log, so a page may be short or
// empty even though more follow.
func (l *Log) List(ctx context.Context, q Query) (list Listing, err error) {
	from, err := parseCursor(q.Cursor)
	if err != nil {
		return Listing{}, err
	}
	q.Limit = min(cmp.Or(max(q.Limit, 0), defaultLimit), maxLimit)
	p := page{query: q, selects: l.Filter(q), intents: map[string][]byte{}}
	if list.Next, err = l.fill(ctx, &p, from); err == nil {
		list.Records, err = l.chains.hideOutdated(ctx, p)
	}
	if err != nil {
		return Listing{}, fmt.Errorf("listing calls: %w", err)
	}
	return list, nil
}

// page gathers the result of one List.
type page struct {
	query   Query
	selects func(Record) bool
	records []Record
	// intents holds, by call id, what points to the last intent that has been seen.
	intents      map[string][]byte
	lines, bytes int
}

func (p *page) full() bool {
	return len(p.records) >= p.query.Limit || p.lines >= maxScanLines || p.bytes >= maxScanBytes
}

func (p *page) add(text []byte, at cursor) {
	p.lines++
	p.bytes += len(text)
	var r Record
	if json.Unmarshal(text, &r, lenient) != nil {
		return
	}
	if r.Type == TypeIntent {
		if p.intents[r.ID] != nil {
			return
		}
		p.intents[r.ID] = encodePointer(at.chain, at.position)
	}
	if p.selects(r) {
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
				p.add(text, at)
			}
			at.skip++
		}
	}
	return "", nil
}

// hideOutdated returns a page's records without the intents whose call has a record, or a later
// intent, anywhere in the log.
func (cs chains) hideOutdated(ctx context.Context, p page) ([]Record, error) {
	var ids []string
	for _, r := range p.records {
		if r.Type == TypeIntent {
			ids = append(ids, r.ID)
		}
	}
	if len(ids) == 0 {
		return p.records, nil
	}
	pointers, err := cs.bestPointers(ctx, ids)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(p.records, func(r Record) bool {
		if r.Type != TypeIntent {
			return false
		}
		best := pointers[slices.Index(ids, r.ID)]
		return best.to == TypeCall || best.Exists() && !bytes.Equal(best.Value, p.intents[r.ID])
	}), nil
}
