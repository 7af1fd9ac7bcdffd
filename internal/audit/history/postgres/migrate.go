package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

// migrations are applied in the order of their names. The schema's version is how many of them it has had,
// so a released one is never changed.
var migrations, _ = fs.Glob(migrationFiles, "migrations/*.sql") // it fails only for a bad pattern

const (
	// schemaLock is the advisory lock under which a gateway changes the schema or its partitions.
	schemaLock  = 0x746f6f6c6777 // "toolgw"
	migrateTime = time.Minute
)

// ErrNewerSchema means that a later version of toolgw has migrated the database.
var ErrNewerSchema = errors.New("the database was set up by a newer toolgw")

var errOlderSchema = errors.New("the database's schema is not up to date")

func checkVersion(version int) error {
	switch {
	case version > len(migrations):
		return fmt.Errorf("%w: its schema has version %d, and this one knows up to %d", ErrNewerSchema, version, len(migrations))
	case version < len(migrations):
		return errOlderSchema
	}
	return nil
}

// Migrate brings the schema up to this version's. Several gateways may call it at once.
func (db *DB) Migrate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, migrateTime)
	defer cancel()
	return pgx.BeginTxFunc(ctx, db.control, begin, func(tx pgx.Tx) error { return migrate(ctx, tx) })
}

func lockSchema(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, `select pg_advisory_xact_lock($1)`, schemaLock)
	return err
}

func migrate(ctx context.Context, tx pgx.Tx) error {
	if err := lockSchema(ctx, tx); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `create table if not exists toolgw_migrations (version integer primary key)`); err != nil {
		return err
	}
	var version int
	if err := tx.QueryRow(ctx, `select coalesce(max(version), 0) from toolgw_migrations`).Scan(&version); err != nil {
		return err
	}
	for ; version < len(migrations); version++ {
		script, err := migrationFiles.ReadFile(migrations[version])
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, string(script)); err != nil {
			return fmt.Errorf("%s: %w", migrations[version], err)
		}
		if _, err := tx.Exec(ctx, `insert into toolgw_migrations values ($1)`, version+1); err != nil {
			return err
		}
	}
	return checkVersion(version)
}
