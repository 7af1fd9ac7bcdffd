package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/terms"
	"github.com/toolgw/toolgw/internal/store"
)

// ErrNotIndexed means that a call was not found, but may be among the many that are not indexed yet.
var ErrNotIndexed = errors.New("the index is still being built, so the call cannot be looked up yet; try again later")

// Find returns the record of a call, or the record of its intent if the call has none. If it cannot tell whether
// there is one, its error wraps ErrNotIndexed or store.ErrHistoryAway.
func (l *Log) Find(ctx context.Context, id string) (Record, bool, error) {
	records, err := l.FindAll(ctx, []string{id})
	record, found := records[id]
	return record, found, err
}

// FindAll is Find for many calls, and returns the records that it finds by their ids. For calls that have
// pointers it takes one round trip, and one for each chain and each store.EntriesBytes that it has to read.
func (l *Log) FindAll(ctx context.Context, ids []string) (map[string]Record, error) {
	return l.FindAllWith(ctx, ids, "")
}

// FindAllWith is FindAll for those of the calls that have a value, as Query.Value means it.
func (l *Log) FindAllWith(ctx context.Context, ids []string, value string) (map[string]Record, error) {
	m, err := newMatcher(Query{Value: value}, l.keys)
	if err != nil {
		return nil, err
	}
	return recordsOf(l.searcher.lookUp(ctx, ids, l.cutoff(), m))
}

// FindInRuns is FindAll for calls that belong to runs. Those all have pointers, so it does not depend on the index.
func (l *Log) FindInRuns(ctx context.Context, ids []string) (map[string]Record, error) {
	byPointers := lookup{l.chains, new(matcher), make(map[string]located, len(ids))}
	return recordsOf(byPointers.found, byPointers.followBest(ctx, ids))
}

func recordsOf(found map[string]located, err error) (map[string]Record, error) {
	if err != nil {
		return nil, fmt.Errorf("finding an audit record: %w", err)
	}
	records := make(map[string]Record, len(found))
	for id, r := range found {
		if r.matches {
			records[id] = r.Record
		}
	}
	return records, nil
}

// located is a record and the batch that holds it.
type located struct {
	Record
	in index.Batch
	// matches is what the lookup's matcher says of the record.
	matches bool
}

// lookup gathers records by their ids.
type lookup struct {
	chains  chains
	matcher *matcher
	found   map[string]located
}

// lookUp returns the record of each call, or else its last intent. With an error it returns what it has found.
func (s searcher) lookUp(ctx context.Context, ids []string, oldest store.Position, m *matcher) (map[string]located, error) {
	l := lookup{s.chains, m, make(map[string]located, len(ids))}
	away := l.followBest(ctx, ids)
	if away != nil && !errors.Is(away, store.ErrHistoryAway) {
		return l.found, away
	}
	// A call that has only the pointer of an intent may have a record without one.
	wanted := map[string]bool{}
	for _, id := range ids {
		if l.found[id].Type != TypeCall {
			wanted[id] = true
		}
	}
	if len(wanted) == 0 {
		return l.found, nil
	}
	if err := l.search(ctx, s, wanted, oldest); err != nil || len(wanted) > 0 {
		return l.found, cmp.Or(away, err)
	}
	return l.found, nil
}

// followBest finds the record of each call that has a pointer, or else its last intent. It reads the two kinds of
// pointer apart, because a key that Redis lacks is looked for in the history.
func (l lookup) followBest(ctx context.Context, ids []string) error {
	rest, err := l.followPointers(ctx, TypeCall, ids)
	if err == nil && len(rest) > 0 {
		_, err = l.followPointers(ctx, TypeIntent, rest)
	}
	return err
}

// followPointers finds the records of one type that have pointers, and returns the ids that have none.
func (l lookup) followPointers(ctx context.Context, t Type, ids []string) (rest []string, _ error) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = pointerKey(t, id)
	}
	stored, err := l.chains.store.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	pointers := make(map[string][]byte, len(ids))
	for i, id := range ids {
		if stored[i].Exists() {
			pointers[id] = stored[i].Value
		} else {
			rest = append(rest, id)
		}
	}
	return rest, l.follow(ctx, t, pointers)
}

// follow finds the records of one type that pointers lead to, by their ids. Those that have expired are left out.
func (l lookup) follow(ctx context.Context, t Type, pointers map[string][]byte) error {
	wanted := map[index.Batch]map[string]bool{}
	for id, pointer := range pointers {
		b, err := decodePointer(pointer)
		if err != nil {
			return err
		}
		if wanted[b] == nil {
			wanted[b] = map[string]bool{}
		}
		wanted[b][id] = true
	}
	return readBatches(ctx, l.chains.store, slices.Collect(maps.Keys(wanted)), func(e chainEntry) error {
		_, err := l.collect(e, t, wanted[e.batch()])
		return err
	})
}

// search finds the wanted calls through the index and in the tail, and takes them out of wanted.
func (l lookup) search(ctx context.Context, s searcher, wanted map[string]bool, oldest store.Position) error {
	hasher := terms.NewHasher(l.chains.keys)
	var ids clause
	for id := range wanted {
		ids = append(ids, hasher.Digest(terms.ID, []byte(id)).Term())
	}
	found, err := s.begin(ctx, index.Span{Oldest: oldest}, ids)
	if err != nil {
		return err
	}
	var missed error // why a call that is not found may be there all the same
	for tailBytes := 0; len(wanted) > 0; {
		e, inTail, err := found.next(ctx)
		if found.away() {
			missed = store.ErrHistoryAway
		}
		if err != nil || e.Position == 0 {
			return cmp.Or(err, missed)
		}
		if inTail && tailBytes >= s.maxTail {
			missed = cmp.Or(missed, ErrNotIndexed)
			found.skipTail()
			continue
		}
		c, err := l.collect(e, TypeCall, wanted)
		missed = cmp.Or(missed, err)
		if c.old { // so is the rest of its chain, and all those calls have pointers
			found.tail.drop(e.chain)
		} else if inTail {
			tailBytes += entryCost + len(c.lines)
		}
	}
	return nil
}

// collect finds the wanted records of one type in an entry, and takes them out of wanted. It returns what the entry holds.
func (l lookup) collect(e chainEntry, t Type, wanted map[string]bool) (contents, error) {
	c, err := l.chains.contents(e.chain, e.Entry)
	place := -1
	for text := range linesBackward(c.lines) {
		if place++; !wanted[string(idOf(text))] {
			continue
		}
		var r Record
		if json.Unmarshal(text, &r, lenient) == nil && r.Type == t {
			l.found[r.ID] = located{r, e.batch(), l.matcher.matches(text, c.cut[place])}
			delete(wanted, r.ID)
		}
	}
	return c, err
}

// idOf returns the id of a line without parsing the rest. It is always the first field.
func idOf(line []byte) []byte {
	id, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte(`{"id":"`)), []byte(`"`))
	return id
}
