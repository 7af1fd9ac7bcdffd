package postgres

import (
	"errors"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/testutil/pgtest"
)

func open(t testing.TB, url string, retention time.Duration) *DB {
	t.Helper()
	db, err := Open(url, retention)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}

func TestSchemaOfALaterVersionIsRefused(t *testing.T) {
	url := pgtest.Start(t).URL
	if err := open(t, url, time.Hour).Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := pgtest.Connect(t, url).Exec(t.Context(), `insert into toolgw_migrations values (999)`); err != nil {
		t.Fatal(err)
	}
	if err := open(t, url, time.Hour).Migrate(t.Context()); !errors.Is(err, ErrNewerSchema) {
		t.Fatalf("got %v", err)
	}
}
