package store

import (
	"context"
	"iter"
)

// GetOne returns the record of one key.
func GetOne(ctx context.Context, s Store, key string) (Record, error) {
	records, err := s.Get(ctx, key)
	if err != nil {
		return Record{}, err
	}
	return records[0], nil
}

// Swap commits one write.
func Swap(ctx context.Context, s Store, w Write) (Result, error) {
	results, err := s.Commit(ctx, Batch{Writes: []Write{w}})
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}

// Gather implements Store.Entries for a back end that can look up single entries cheaply.
func Gather(at []Position, lookUp func(Position) (Entry, error)) (entries []Entry, _ error) {
	for bytes := 0; len(entries) < len(at) && bytes < EntriesBytes; {
		e, err := lookUp(at[len(entries)])
		if err != nil {
			return nil, err
		}
		entries, bytes = append(entries, e), bytes+len(e.Data)
	}
	return entries, nil
}

// Members yields every member of an index from page.After on, reading page.Limit at a time. It
// stops after it yields an error.
func Members(ctx context.Context, s Store, index string, page Page) iter.Seq2[Member, error] {
	return func(yield func(Member, error) bool) {
		for page := page; ; {
			members, err := s.Range(ctx, index, page)
			if err != nil {
				yield(Member{}, err)
				return
			}
			for _, m := range members {
				if !yield(m, nil) {
					return
				}
				page.After = m.Cursor
			}
			if len(members) < page.Limit {
				return
			}
		}
	}
}
