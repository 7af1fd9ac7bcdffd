package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	defaultLimit = 50
	maxLimit     = 1000
	maxScanLines = 5000
	maxScanBytes = 8 << 20
	// clockSlack is how far a record's time may be ahead of the store's clock.
	clockSlack = 5 * time.Minute
)

// ErrBadCursor means that a Query's cursor did not come from List.
var ErrBadCursor = errors.New("the cursor is not one that a list of calls returned")

// Query selects calls. A zero field selects all.
type Query struct {
	Agent, User, Run, Upstream, Tool string
	Outcome                          call.Outcome
	Since                            time.Time
	// Limit is 50 if zero, and 1000 at most.
	Limit  int
	Cursor string
	// Counts selects the records of TypeCount too.
	Counts bool
	// Where, if it is not nil, must hold as well.
	Where func(*Call) bool
}

// Matches reports whether a record is a call, an intent or a count that the query selects.
func (q Query) Matches(r Record) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return (r.Type == TypeCall || r.Type == TypeIntent || r.Type == TypeCount && q.Counts) && r.Call != nil && !r.Time.Before(q.Since) &&
		is(q.Agent, r.Agent) && is(q.User, r.User) && is(q.Run, r.Run) &&
		is(q.Upstream, r.Upstream) && is(q.Tool, r.Tool) && is(string(q.Outcome), string(r.Outcome)) &&
		(q.Where == nil || q.Where(r.Call))
}

// List returns a page of calls, the most recently recorded first. It includes intents whose
// call has no record. Each page scans a limited part of the log, so a page may be short or
// empty even though more follow. The list has ended when next is "".
func (l *Log) List(ctx context.Context, q Query) (records []Record, next string, err error) {
	from, err := parseCursor(q.Cursor)
	if err != nil {
		return nil, "", err
	}
	q.Limit = min(cmp.Or(max(q.Limit, 0), defaultLimit), maxLimit)
	p := page{query: q, answered: map[string]bool{}}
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
	if p.query.Matches(r) && (r.Type == TypeCall || !p.answered[r.ID]) {
		p.records = append(p.records, r)
	}
}

// fill scans from a cursor until the page is full, and returns where it stopped.
func (l *Log) fill(ctx context.Context, p *page, from cursor) (next string, err error) {
	floor := l.cutoff()
	if !p.query.Since.IsZero() {
		floor = max(floor, store.PositionAt(p.query.Since.Add(-clockSlack)))
	}
	for e, err := range l.merged(ctx, from) {
		if err != nil || e.Position < floor {
			return "", err
		}
		at := cursor{position: e.Position, chain: e.chain}
		if p.full() {
			return at.String(), nil
		}
		lines, err := l.open(e.chain, e.Entry)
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
