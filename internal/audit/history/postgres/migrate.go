package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// migrations are applied in the order of their names. The schema's version is how many of them it has had,
// so a released one is never changed.
//
//go:embed migrations/*.sql
var migrations embed.FS

// schemaLock is the advisory lock under which a gateway changes the schema or its partitions.
const schemaLock = 0x746f6f6c6777 // "toolgw"

// ErrNewerSchema means that a later version of toolgw has migrated the database.
var ErrNewerSchema = errors.New("the database was set up by a newer toolgw")

// Migrate brings the schema up to this version's. Several gateways may call it at once.
func (db *DB) Migrate(ctx context.Context) error {
	if db.migrated.Load() {
		return nil
	}
	err := pgx.BeginFunc(ctx, db.pool, func(tx pgx.Tx) error { return migrate(ctx, tx) })
	db.migrated.Store(err == nil)
	return err
}

func migrate(ctx context.Context, tx pgx.Tx) error {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `select pg_advisory_xact_lock($1)`, schemaLock); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `create table if not exists toolgw_migrations (version integer primary key)`); err != nil {
		return err
	}
	var version int
	if err := tx.QueryRow(ctx, `select coalesce(max(version), 0) from toolgw_migrations`).Scan(&version); err != nil {
		return err
	}
	if version > len(files) {
		return fmt.Errorf("%w: its schema has version %d, and this one knows up to %d", ErrNewerSchema, version, len(files))
	}
	for ; version < len(files); version++ {
		script, err := migrations.ReadFile("migrations/" + files[version].Name())
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, string(script)); err != nil {
			return fmt.Errorf("migration %s: %w", files[version].Name(), err)
		}
		if _, err := tx.Exec(ctx, `insert into toolgw_migrations values ($1)`, version+1); err != nil {
			return err
		}
	}
	return nil
}
