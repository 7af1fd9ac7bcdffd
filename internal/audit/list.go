package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/terms"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	defaultLimit = 50
	maxLimit     = 1000
	// A page decodes up to maxScanLines records, and reads up to maxScanBytes. If its query names a value or a
	// name, most lines are passed over quickly, and it reads up to maxSearchBytes.
	maxScanLines   = 5000
	maxScanBytes   = 8 << 20
	maxSearchBytes = 64 << 20
	// maxAsked is how often a page asks the index.
	maxAsked = 32
	// maxEmptyPages is how many pages of a search for a value List passes over because they are empty.
	maxEmptyPages = 16
)

// The reasons for which a Listing may be incomplete.
const (
	historyAway = "PostgreSQL cannot be read, so the calls that have been moved there are left out"
	indexBehind = "the index is still being built, so some calls were not searched; try again later"
	unreadable  = "a part of the audit log cannot be decrypted; verify the log to learn which"
)

var notAllIndexed = fmt.Sprintf("a call of that time is not fully indexed: it had over %d values besides those in its record, or its record is damaged", terms.MaxCut)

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

// List returns a page of calls, the most recently recorded first. A call with no record is shown by its last
// intent. A call is found as soon as its Append has returned.
//
// Each page reads a limited part of the log, so a page may be short or empty even though more follow. A search
// for a value has an empty page only if the rest of the query rules out many thousands of its hits.
func (l *Log) List(ctx context.Context, q Query) (Listing, error) {
	from, err := parseCursor(q.Cursor)
	if err != nil {
		return Listing{}, err
	}
	m, err := newMatcher(q, l.keys)
	if err != nil {
		return Listing{}, err
	}
	q.Limit = min(cmp.Or(max(q.Limit, 0), defaultLimit), maxLimit)
	p := pager{
		searcher: l.searcher, logger: l.logger, matcher: m, selects: l.filterFields(q), limit: q.Limit, isSearch: q.Value != "",
		cutoff: l.cutoff(), intents: map[string]index.Batch{},
	}
	if err := p.run(ctx, from, max(p.cutoff, l.chains.floor(q.Since))); err != nil {
		return Listing{}, fmt.Errorf("listing calls: %w", err)
	}
	return p.Listing, nil
}

// pager gathers the result of one List.
type pager struct {
	Listing
	searcher searcher
	logger   *slog.Logger
	matcher  *matcher
	selects  func(Record) bool
	limit    int
	cutoff   store.Position
	// isSearch is set if the query has a value.
	isSearch bool

	// intents holds, by call id, the batch of the last intent that has been seen.
	intents map[string]index.Batch
	// These count what has been read. A search for a value has a budget of its own for the tail.
	lines, bytes, tailBytes int
}

func (p *pager) run(ctx context.Context, from cursor, oldest store.Position) error {
	for range maxEmptyPages {
		next, err := p.fill(ctx, from, index.Span{Newest: from.Batch, Oldest: oldest})
		if err == nil {
			err = p.hideOutdated(ctx)
		}
		if err != nil {
			return err
		}
		if next.Position == 0 {
			p.Next = ""
			return p.noteGaps(ctx, oldest)
		}
		if p.Next = next.String(); !p.isSearch || len(p.Records) > 0 {
			break
		}
		from, p.lines, p.bytes = next, 0, 0
	}
	return nil
}

func (p *pager) note(reason string) { p.Incomplete = cmp.Or(p.Incomplete, reason) }

func (p *pager) full() bool {
	if len(p.matcher.clauses) > 0 {
		return len(p.Records) >= p.limit || p.lines >= maxScanLines || p.bytes >= maxSearchBytes
	}
	return len(p.Records) >= p.limit || p.lines >= maxScanLines || p.bytes >= maxScanBytes
}

// fill reads from a cursor until the page is full, and returns where it stopped, or the zero cursor at the end.
func (p *pager) fill(ctx context.Context, from cursor, span index.Span) (cursor, error) {
	s, err := p.searcher.begin(ctx, span, p.matcher.clauses...)
	if err != nil {
		return cursor{}, err
	}
	for {
		e, inTail, err := s.next(ctx)
		if s.away() {
			p.Incomplete = historyAway
		}
		if err != nil || e.Position == 0 {
			return cursor{}, err
		}
		at := cursor{Batch: e.batch()}
		switch {
		case p.full() || s.hits.asked > maxAsked:
			return at, nil
		case inTail && p.tailBytes >= p.searcher.maxTail:
			p.note(indexBehind)
			s.skipTail()
			continue
		}
		c := p.open(e)
		for text := range linesBackward(c.lines) {
			if p.full() {
				return at, nil
			}
			if at.Batch != from.Batch || at.skip >= from.skip {
				p.add(text, c.cut[at.skip], at.Batch)
			}
			at.skip++
		}
		if inTail && p.isSearch {
			p.tailBytes += entryCost + len(c.lines)
		} else {
			p.bytes += len(c.lines) + len(e.Data)
		}
	}
}

// open returns what an entry holds, or nothing if it cannot be read.
func (p *pager) open(e chainEntry) contents {
	c, err := p.searcher.chains.contents(e.chain, e.Entry)
	if err != nil {
		p.logger.Warn("a list of calls leaves out an audit entry", "chain", e.chain, "position", e.Position, "error", err)
		p.note(unreadable)
		p.lines++
	}
	return c
}

func (p *pager) add(text []byte, cut []terms.Digest, in index.Batch) {
	if !p.matcher.matches(text, cut) {
		if len(cut) > terms.MaxCut && p.isSearch {
			p.note(notAllIndexed)
		}
		return
	}
	p.lines++
	var r Record
	if json.Unmarshal(text, &r, lenient) != nil {
		return
	}
	if r.Type == TypeIntent {
		if _, seen := p.intents[r.ID]; seen {
			return
		}
		p.intents[r.ID] = in
	}
	if p.selects(r) {
		p.Records = append(p.Records, r)
	}
}

// noteGaps tells a search that has come to its end if the index lacks some values of a call.
func (p *pager) noteGaps(ctx context.Context, oldest store.Position) error {
	if !p.isSearch || p.Incomplete != "" {
		return nil
	}
	h := hits{index: p.searcher.index, clauses: p.matcher.gaps, span: index.Span{Oldest: oldest}}
	switch b, err := h.peek(ctx); {
	case errors.Is(err, store.ErrHistoryAway):
		p.note(historyAway)
	case errors.Is(err, index.ErrLost): // the search has read the log itself
	case err != nil:
		return err
	case b.Position != 0:
		p.note(notAllIndexed)
	}
	return nil
}

// hideOutdated takes out the intents whose call has a record, or a later intent, anywhere in the log. An intent
// stays if that cannot be learned.
func (p *pager) hideOutdated(ctx context.Context) error {
	var ids []string
	for _, r := range p.Records {
		if r.Type == TypeIntent {
			ids = append(ids, r.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	found, err := p.searcher.lookUp(ctx, ids, p.cutoff, new(matcher))
	switch {
	case errors.Is(err, store.ErrHistoryAway):
		p.note(historyAway)
	case errors.Is(err, ErrNotIndexed):
		p.note(indexBehind)
	case err != nil:
		return err
	}
	p.Records = slices.DeleteFunc(p.Records, func(r Record) bool {
		best, exists := found[r.ID]
		return r.Type == TypeIntent && exists && (best.Type == TypeCall || best.in != p.intents[r.ID])
	})
	return nil
}
