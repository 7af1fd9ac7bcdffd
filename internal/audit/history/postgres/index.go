package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/store"
)

const indexTable = "toolgw_index"

// Index is the index.Index in PostgreSQL.
type Index struct{ db *DB }

var _ index.Index = Index{}

// Index returns the database's search index.
func (db *DB) Index() Index { return Index{db} }

// Marks implements index.Index.
func (x Index) Marks(ctx context.Context) (map[string]store.Position, error) {
	marks := map[string]store.Position{}
	err := x.db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		var chain string
		var mark store.Position
		rows, _ := pool.Query(ctx, `select chain, mark from toolgw_index_marks`)
		_, err := pgx.ForEachRow(rows, []any{&chain, &mark}, func() error {
			marks[chain] = mark
			return nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return marks, nil
}

// Add implements index.Index.
func (x Index) Add(ctx context.Context, s index.Stretch) error {
	if err := s.Validate(); err != nil {
		return err
	}
	// Rows that are sorted by term visit each page of the B-tree once.
	rows := packPostings(s.Sorted())
	times := make([]int64, len(rows))
	for i, r := range rows {
		times[i] = int64(r.newest)
	}
	if err := x.db.cover(ctx, indexTable, times); err != nil {
		return err
	}
	var ours bool
	err := x.db.transact(ctx, func(ctx context.Context, tx pgx.Tx) (err error) {
		if ours, err = moveMark(ctx, tx, s); err != nil || !ours || len(rows) == 0 {
			return err
		}
		return copyRows(ctx, tx, s.Chain, rows, slices.Min(times), slices.Max(times))
	})
	if err == nil && !ours {
		return index.ErrMoved
	}
	return err
}

// moveMark reports false if the stretch does not begin at its chain's mark. It locks the mark, so of two
// gateways that add the same stretch, the second waits for the first and then gets false.
func moveMark(ctx context.Context, tx pgx.Tx, s index.Stretch) (bool, error) {
	query := `update toolgw_index_marks set mark = $3 where chain = $1 and mark = $2`
	if s.After == 0 {
		query = `insert into toolgw_index_marks as m values ($1, $3) on conflict (chain) do update set mark = $3 where m.mark = $2`
	}
	tag, err := tx.Exec(ctx, query, s.Chain, s.After, s.Last)
	return tag.RowsAffected() == 1, err
}

// generationQuery returns the generation for new rows. One is full when its part of the B-tree, at about 50 bytes
// a row, takes half of PostgreSQL's cache.
const generationQuery = `
	select coalesce(max(generation + (size * 50 > pg_size_bytes(current_setting('shared_buffers')) / 2)::integer), 0)
	from toolgw_index_generations`

// copyRows adds rows to the current generation. low and high bound their newest positions.
func copyRows(ctx context.Context, tx pgx.Tx, chain string, rows []postingRow, low, high int64) error {
	var generation int32
	if err := tx.QueryRow(ctx, generationQuery).Scan(&generation); err != nil {
		return err
	}
	_, err := tx.CopyFrom(ctx, pgx.Identifier{indexTable}, []string{"term", "newest", "generation", "reach", "chain", "gaps"},
		pgx.CopyFromSlice(len(rows), func(i int) ([]any, error) {
			r := rows[i]
			return []any{int64(r.term), int64(r.newest), generation, int32(r.newest - r.oldest), chain, r.gaps}, nil
		}))
	if err != nil {
		return err
	}
	// All gateways change this row, so it is locked last.
	_, err = tx.Exec(ctx, `insert into toolgw_index_generations as g values ($1, $2, $3, $4) on conflict (generation)
		do update set size = g.size + $2, low = least(g.low, $3), high = greatest(g.high, $4)`, generation, len(rows), low, high)
	return err
}

// findQuery takes the terms, the oldest position, the top position, the end of the top's slot, and the limit.
//
// Each row that ends below the top has a batch in the span, so the first few of them hold the answer. A row that
// ends at or above the top may reach down into the span, but only if it is in the top's slot. "offset 0" keeps
// PostgreSQL from joining the tables in any other way than by a look-up for each generation.
const findQuery = `
	with g as materialized (select * from toolgw_index_generations where high >= $2 and low < $4)
	select t.n, r.newest, r.chain, r.gaps
	from unnest($1::bigint[]) with ordinality as t(term, n), lateral (
		(select below.* from g, lateral (
			select newest, chain, gaps from toolgw_index i
			where i.generation = g.generation and i.term = t.term and newest between greatest($2, low) and least($3::bigint - 1, high)
			order by newest desc fetch first ($5::bigint) rows with ties
		) as below order by newest desc fetch first ($5) rows with ties)
		union all
		select above.* from g, lateral (
			select newest, chain, gaps from toolgw_index i
			where i.generation = g.generation and i.term = t.term and newest >= $3 and newest < $4 and newest - reach <= $3
			offset 0
		) as above where high >= $3
	) as r`

// Find implements index.Index. It makes one round trip.
func (x Index) Find(ctx context.Context, span index.Span, terms ...index.Term) ([][]index.Batch, error) {
	if span.Limit < 1 {
		return nil, store.ErrLimit
	}
	signed := make([]int64, len(terms))
	for i, term := range terms {
		signed[i] = int64(term)
	}
	found := make([][]index.Batch, len(terms))
	var batch pgx.Batch
	// With many terms and partitions PostgreSQL would compile the query, which takes longer than running it.
	batch.Queue(`select set_config('jit', 'off', true)`)
	batch.Queue(findQuery, signed, span.Oldest, span.Top(), slotEnd(span.Top()), min(span.Limit, store.MaxNumber)).Query(func(rows pgx.Rows) error {
		var n int
		var chain string
		var r postingRow
		_, err := pgx.ForEachRow(rows, []any{&n, &r.newest, &chain, &r.gaps}, func() error {
			if found[n-1] = r.appendBatches(found[n-1], chain); (len(found[n-1])-rowPostings)/2 > span.Limit {
				found[n-1] = span.Select(found[n-1])
			}
			return nil
		})
		return err
	})
	err := x.db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error { return pool.SendBatch(ctx, &batch).Close() })
	if err != nil {
		return nil, err
	}
	for i := range found {
		found[i] = span.Select(found[i])
	}
	return found, nil
}

// Tidy implements index.Index.
func (x Index) Tidy(ctx context.Context, expired store.Position) error {
	if err := x.db.dropBefore(ctx, indexTable, int64(expired)); err != nil {
		return err
	}
	return x.db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		if _, err := pool.Exec(ctx, `delete from toolgw_index_marks where mark < $1`, expired); err != nil {
			return err
		}
		_, err := pool.Exec(ctx, `delete from toolgw_index_generations where high < $1`, expired)
		return err
	})
}
