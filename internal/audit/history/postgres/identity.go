package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// ErrLost means that the database lacks history that has been moved to it.
var ErrLost = errors.New("the database has lost history")

// Identity tells a database from any other, and from an earlier copy of itself.
type Identity struct {
	// ID is empty for a database that no gateway has claimed.
	ID string
	// Moves rises whenever something is about to leave Redis.
	Moves int64
}

// satisfies returns ErrLost unless id is that of the expected database, at least as far on. Any database
// satisfies nil.
func (id Identity) satisfies(expected *Identity) error {
	switch {
	case expected == nil:
		return nil
	case id.ID == "":
		return fmt.Errorf("%w: it is empty", ErrLost)
	case id.ID != expected.ID:
		return fmt.Errorf("%w: it is not the one to which the history was moved", ErrLost)
	case id.Moves < expected.Moves:
		return fmt.Errorf("%w: it has been set back, as by a restore", ErrLost)
	}
	return nil
}

// Expect makes every use of the database fail with ErrLost unless it has this identity, or a later one. It ends
// a refusal.
func (db *DB) Expect(id Identity) {
	db.expected.Store(&id)
	db.health.refuse(nil)
}

// readIdentity fails unless the schema is this version's.
func readIdentity(ctx context.Context, q querier) (id Identity, _ error) {
	var version int
	err := q.QueryRow(ctx, `select version, coalesce(id, ''), coalesce(moves, 0)
		from (select coalesce(max(version), 0) as version from toolgw_migrations) applied left join toolgw_identity on true`,
	).Scan(&version, &id.ID, &id.Moves)
	if err != nil {
		return id, err
	}
	return id, checkVersion(version)
}

// prepare checks a connection each time that the pool lends it, so nothing is read from or written to a
// database that has been exchanged since the last probe.
func (db *DB) prepare(ctx context.Context, conn *pgx.Conn) (keep bool, _ error) {
	expected := db.expected.Load()
	found, err := readIdentity(ctx, conn)
	switch {
	case err == nil:
		return true, found.satisfies(expected)
	case conn.IsClosed() && ctx.Err() == nil:
		return false, nil // the server has restarted, and the pool tries another connection
	default:
		return false, err
	}
}

// identify returns the database's identity. It first brings the schema up to date if need be.
func (db *DB) identify(ctx context.Context) (Identity, error) {
	read := func() (Identity, error) {
		ctx, cancel := context.WithTimeout(ctx, probeTime)
		defer cancel()
		return readIdentity(ctx, db.control)
	}
	id, err := read()
	if codeOf(err) != noTable && !errors.Is(err, errOlderSchema) {
		return id, err
	}
	if err := db.Migrate(ctx); err != nil {
		return id, err
	}
	return read()
}

// Owner is the row that says whose history a database holds. Its methods work whatever the database is expected
// to be, and while it is refused.
type Owner struct{ db *DB }

// Owner returns the database's Owner.
func (db *DB) Owner() Owner { return Owner{db} }

// Load returns the identity, and the copy of the store's keyring that was saved with it.
func (o Owner) Load(ctx context.Context) (id Identity, keyring []byte, err error) {
	if id, err = o.db.identify(ctx); err != nil || id.ID == "" {
		return id, nil, away(err)
	}
	err = o.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		return tx.QueryRow(ctx, `select keyring from toolgw_identity`).Scan(&keyring)
	})
	return id, keyring, err
}

// Claim gives the database a new ID if it still has the old one, which is empty for an unclaimed database. Call
// Load afterwards, since another gateway may have been first.
func (o Owner) Claim(ctx context.Context, old string, keyring []byte) error {
	return o.exec(ctx, `insert into toolgw_identity as i (id, keyring) values ($1, $2)
		on conflict (single) do update set id = $1, keyring = $2 where i.id = $3`, rand.Text(), keyring, old)
}

// SaveKeyring replaces the copy of the keyring, if the database has this ID.
func (o Owner) SaveKeyring(ctx context.Context, id string, keyring []byte) error {
	return o.exec(ctx, `update toolgw_identity set keyring = $2 where id = $1`, id, keyring)
}

// Advance counts one move, and returns the new identity. It fails with ErrLost, and counts nothing, if the
// database is behind the one that is known: otherwise a restored database could catch up unnoticed.
func (o Owner) Advance(ctx context.Context, known Identity) (Identity, error) {
	next := known
	err := o.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		err := tx.QueryRow(ctx, `update toolgw_identity set moves = moves + 1 where id = $1 and moves >= $2 returning moves`,
			known.ID, known.Moves).Scan(&next.Moves)
		if errors.Is(err, pgx.ErrNoRows) {
			return ErrLost
		}
		return err
	})
	return next, err
}

func (o Owner) exec(ctx context.Context, sql string, args ...any) error {
	return o.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, sql, args...)
		return err
	})
}

func (o Owner) transact(ctx context.Context, work func(context.Context, pgx.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return away(pgx.BeginTxFunc(ctx, o.db.control, begin, func(tx pgx.Tx) error { return work(ctx, tx) }))
}
