package postgres

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// A read returns up to answersPerRead answers, and ends with the one that brings them to answerBytesPerRead.
	answersPerRead     = 64
	answerBytesPerRead = 256 << 10
	// answersPerDelete keeps the deletion of a long run within the time limit of each statement.
	answersPerDelete = 2000
)

// Answers holds the answers that are kept for later launches. Each is a record as it was in the store, and
// belongs to a scope. A record is known by its time and its token, and never changes.
type Answers struct{ DB *DB }

// Put adds records to their scopes. It is safe to repeat.
func (a Answers) Put(ctx context.Context, byScope map[string][]store.Member) error {
	var scopes, keys []string
	var times, tokens []int64
	var values [][]byte
	for _, scope := range slices.Sorted(maps.Keys(byScope)) {
		for _, m := range byScope[scope] {
			scopes, keys, values = append(scopes, scope), append(keys, m.Key), append(values, m.Value)
			times, tokens = append(times, m.Time.UnixMicro()), append(tokens, int64(m.Token))
		}
	}
	return a.DB.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		// Every gateway locks the scopes in the same order, so that two cannot deadlock.
		if _, err := tx.Exec(ctx, `insert into toolgw_answer_scopes as old
			select scope, max(written), max(written) from unnest($1::text[], $2::bigint[]) as put (scope, written)
			group by scope order by scope
			on conflict (scope) do update set written = greatest(old.written, excluded.written)`, scopes, times); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `insert into toolgw_answers (scope, written, token, key, sealed)
			select * from unnest($1::text[], $2::bigint[], $3::bigint[], $4::text[], $5::bytea[])
			on conflict do nothing`, scopes, times, tokens, keys, values)
		return err
	})
}

// From returns a scope's record with a time and a token, if it has that, and some of those that were written next.
func (a Answers) From(ctx context.Context, scope string, written time.Time, token store.Token) (found []store.Member, err error) {
	err = a.DB.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) (err error) {
		rows, _ := pool.Query(ctx, `select written, token, key, sealed from (
				select *, sum(octet_length(sealed)) over (order by written, token rows unbounded preceding) - octet_length(sealed) as bytes_before
				from toolgw_answers where scope = $1 and (written, token) >= ($2, $3) order by written, token limit $4
			) as following where bytes_before < $5 order by written, token`,
			scope, written.UnixMicro(), int64(token), answersPerRead, answerBytesPerRead)
		found, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (m store.Member, err error) {
			var written, token int64
			err = row.Scan(&written, &token, &m.Key, &m.Value)
			m.Time, m.Token = time.UnixMicro(written), store.Token(token)
			return m, err
		})
		return err
	})
	return found, err
}

// Delete removes a scope and all its records.
func (a Answers) Delete(ctx context.Context, scope string) error {
	for more := true; more; {
		err := a.DB.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
			deleted, err := pool.Exec(ctx, `delete from toolgw_answers
				where ctid = any(array(select ctid from toolgw_answers where scope = $1 limit $2))`, scope, answersPerDelete)
			if more = deleted.RowsAffected() == answersPerDelete; err == nil && !more {
				_, err = pool.Exec(ctx, `delete from toolgw_answer_scopes where scope = $1`, scope)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Unchecked returns up to limit scopes that were last checked before a time, each with the time of its newest
// record. They count as checked now, so that other gateways get other scopes.
func (a Answers) Unchecked(ctx context.Context, before, now time.Time, limit int) (map[string]time.Time, error) {
	newest := map[string]time.Time{}
	return newest, a.DB.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		rows, _ := pool.Query(ctx, `update toolgw_answer_scopes set checked = $2 where scope = any(array(
				select scope from toolgw_answer_scopes where checked < $1 order by checked limit $3 for no key update skip locked
			)) returning scope, written`, before.UnixMicro(), now.UnixMicro(), limit)
		var scope string
		var written int64
		_, err := pgx.ForEachRow(rows, []any{&scope, &written}, func() error {
			newest[scope] = time.UnixMicro(written)
			return nil
		})
		return err
	})
}
