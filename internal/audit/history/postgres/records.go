package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/toolgw/toolgw/internal/store"
)

const recordsTable = "toolgw_records"

// A lookup by key visits every partition. So a record's expiry is rounded up, in steps of an eighth to a quarter of its
// life, and records with the same life are in nine partitions at most.
const stepsInLife = 8

// never is the expiry of a record that lives forever. It is above every time that a time.Duration can reach.
const never = 1 << 60

// Records holds versions of records, each with its places in indexes. The caller decides which version counts.
type Records struct{ db *DB }

// Records returns the database's records.
func (db *DB) Records() Records { return Records{db} }

// recordRows holds rows of recordsTable by column.
type recordRows struct {
	keys, indexes                                []string
	written, tokens, expiries, keptUntil, scores []int64
	values                                       [][]byte
}

func (c *recordRows) add(p store.Placed, width int64) {
	written, expires := p.Time.UnixMicro(), int64(never)
	if !p.Expires.IsZero() {
		expires = p.Expires.UnixMicro()
	}
	for (expires-written)/width > stepsInLife {
		width *= 2
	}
	places := p.Places
	if len(places) == 0 {
		places = []store.Place{{}}
	}
	for _, place := range places {
		c.keys, c.written, c.tokens = append(c.keys, p.Key), append(c.written, written), append(c.tokens, int64(p.Token))
		c.expiries, c.keptUntil = append(c.expiries, expires), append(c.keptUntil, expires-expires%width+width-1)
		c.indexes, c.scores, c.values = append(c.indexes, place.Index), append(c.scores, place.Score), append(c.values, p.Value)
	}
}

// Add stores versions, all or none. It is safe to repeat, which is why it does not use COPY.
func (r Records) Add(ctx context.Context, versions []store.Placed) error {
	var c recordRows
	for _, p := range versions {
		c.add(p, r.db.partitions.width)
	}
	if err := r.db.cover(ctx, recordsTable, c.keptUntil); err != nil {
		return err
	}
	return r.db.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		// The order keeps two gateways that add the same rows from a deadlock.
		_, err := tx.Exec(ctx, `
			insert into toolgw_records (key, written, token, expires, kept_until, index_name, score, value)
			select key, written, token, expires, kept_until, index_name, score, coalesce(value, '')
			from unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::text[], $7::bigint[], $8::bytea[])
				as added (key, written, token, expires, kept_until, index_name, score, value)
			order by key collate "C", index_name
			on conflict do nothing`,
			c.keys, c.written, c.tokens, c.expiries, c.keptUntil, c.indexes, c.scores, c.values)
		return err
	})
}

// query runs a statement that looks up keys or places, and gives its rows to read. The planner takes the lookups in
// all partitions for a large query, and would otherwise compile it or scan a partition that has no statistics yet.
func (r Records) query(ctx context.Context, read func(pgx.Rows) error, sql string, args ...any) error {
	return r.db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		var batch pgx.Batch
		batch.Queue(`select set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true)`)
		batch.Queue(sql, args...).Query(read)
		return pool.SendBatch(ctx, &batch).Close()
	})
}

// Versions returns the versions of some keys, the earliest first. Expired ones may be among them.
func (r Records) Versions(ctx context.Context, keys []string) (map[string][]store.Placed, error) {
	found := make(map[string][]store.Placed, len(keys))
	err := r.query(ctx, func(rows pgx.Rows) error { return readVersions(rows, found) },
		`select key, written, token, expires, index_name, score, value from toolgw_records where key = any($1) order by written`, keys)
	return found, err
}

func readVersions(rows pgx.Rows, into map[string][]store.Placed) error {
	var key string
	var written, token, expires int64
	var place store.Place
	var value []byte
	_, err := pgx.ForEachRow(rows, []any{&key, &written, &token, &expires, &place.Index, &place.Score, &value}, func() error {
		versions := into[key]
		if len(versions) == 0 || versions[len(versions)-1].Time.UnixMicro() != written {
			p := store.Placed{Key: key, Record: store.Record{Value: value, Token: store.Token(token), Time: time.UnixMicro(written)}}
			if expires != never {
				p.Expires = time.UnixMicro(expires)
			}
			versions = append(versions, p)
		}
		if p := &versions[len(versions)-1]; place.Index != "" && !slices.Contains(p.Places, place) {
			p.Places = append(p.Places, place)
		}
		into[key] = versions
		return nil
	})
	return err
}

// Places returns a page of the places that versions have in an index. It leaves out those that have expired by now.
func (r Records) Places(ctx context.Context, index string, page store.Page, now time.Time) (places []store.Cursor, _ error) {
	after, comparison, order := page.After, ">", "asc"
	if page.Reverse {
		comparison, order = "<", "desc"
		if after == (store.Cursor{}) {
			after.Score = store.MaxNumber + 1
		}
	}
	// The cursor may come from a client, and PostgreSQL refuses text that is not UTF-8. So keys are compared as bytes.
	sql := fmt.Sprintf(`select score, key from toolgw_records
		where index_name = $1 and index_name <> '' and expires > $2 and score %[1]s= $3
			and (score <> $3 or convert_to(key, 'UTF8') %[1]s $4)
		order by score %[2]s, key %[2]s limit $5`, comparison, order)
	err := r.query(ctx, func(rows pgx.Rows) (err error) {
		places, err = pgx.CollectRows(rows, pgx.RowToStructByPos[store.Cursor])
		return err
	}, sql, index, now.UnixMicro(), after.Score, []byte(after.Key), page.Limit)
	return places, err
}

// DeleteOutdated deletes the versions that no longer count. For each key of latest those are all but the last, and
// for each key of earliest all that were written while an earlier one lived.
func (r Records) DeleteOutdated(ctx context.Context, latest, earliest []string) error {
	if len(latest)+len(earliest) == 0 {
		return nil
	}
	// Rows that another gateway is deleting are skipped, so the two cannot deadlock.
	return r.query(ctx, pgx.Rows.Err, `
		with versions as materialized (
			select key, written, key = any($2) as create_only,
				max(written) over (partition by key) as last,
				max(expires) over (partition by key order by written range between unbounded preceding and 1 preceding) as taken_until
			from toolgw_records where key = any($1::text[] || $2::text[])
		), outdated as materialized (
			select r.key, r.written from toolgw_records r join versions v using (key, written)
			where r.key = any($1::text[] || $2::text[]) and case when create_only then v.written < taken_until else v.written < last end
			for update of r skip locked
		)
		delete from toolgw_records where key = any($1::text[] || $2::text[]) and (key, written) in (table outdated)`, latest, earliest)
}

// DropExpired drops the partitions whose records have all expired by now.
func (r Records) DropExpired(ctx context.Context, now time.Time) error {
	return r.db.dropBefore(ctx, recordsTable, now.UnixMicro())
}
