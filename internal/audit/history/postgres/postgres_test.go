package postgres

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/testutil/pgtest"
)

func mustExec(t *testing.T, conn *pgx.Conn, sql string) {
	t.Helper()
	if _, err := conn.Exec(t.Context(), sql); err != nil {
		t.Fatal(err)
	}
}

// appendAt adds entries at some seconds to a log, and returns how many it took.
func appendAt(t *testing.T, db *DB, log string, seconds ...int) int {
	t.Helper()
	var entries []store.Entry
	for _, s := range seconds {
		entries = append(entries, store.Entry{Position: store.Position(s * 1e6), Data: []byte("data")})
	}
	if _, err := db.Logs().Append(t.Context(), log, 0, entries); err != nil {
		t.Fatal(err)
	}
	entries, _, err := db.Logs().Read(t.Context(), log, store.Span{Limit: 1000})
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

func TestDatabase(t *testing.T) {
	t.Parallel()
	pg := pgtest.Start(t, "-c", "synchronous_commit=off")
	for name, test := range map[string]func(*testing.T, string){
		"commits are durable":               testCommitsAreDurable,
		"only trimmed partitions go":        testOnlyTrimmedPartitionsGo,
		"a long log takes several commits":  testLongLog,
		"a user who owns only a schema":     testSchemaOwner,
		"a schema that becomes newer":       testSchemaBecomesNewer,
		"a paused COPY holds up no gateway": testPausedCopy,
		"a server that hangs":               testServerHangs,
	} {
		t.Run(name, func(t *testing.T) { test(t, pg.Database(t)) })
	}
}

func testCommitsAreDurable(t *testing.T, database string) {
	var setting string
	err := open(t, database, time.Hour).transact(t.Context(), func(ctx context.Context, tx pgx.Tx) error {
		return tx.QueryRow(ctx, `show synchronous_commit`).Scan(&setting)
	})
	if setting != "on" {
		t.Errorf("synchronous_commit is %q, %v", setting, err)
	}
}

func testOnlyTrimmedPartitionsGo(t *testing.T, database string) {
	db, conn := open(t, database, 30*time.Second), pgtest.Connect(t, database)
	appendAt(t, db, "a", 1, 2, 3, 4)
	appendAt(t, open(t, database, 300*time.Second), "b", 2, 7) // with another retention
	after := func(log string, trimBefore store.Position, want int) {
		t.Helper()
		err := errors.Join(db.Logs().Trim(t.Context(), log, trimBefore*1e6), db.Logs().DropTrimmed(t.Context(), 100e6))
		if left, listErr := listPartitions(t.Context(), db.pool, entriesTable); err != nil || len(left) != want {
			t.Fatalf("the partitions are %v, want %d: %v", left, want, errors.Join(err, listErr))
		}
	}
	after("a", 1, 5)
	after("a", 4, 4)
	mustExec(t, conn, `begin; select from toolgw_entries`) // as pg_dump does
	after("b", 3, 4)
	mustExec(t, conn, `commit`)
	after("b", 3, 2)
	after("a", 9, 1)
	after("b", 9, 0)
}

func testLongLog(t *testing.T, database string) {
	seconds := make([]int, 3*maxChanged)
	for i := range seconds {
		seconds[i] = 1 + i
	}
	if got := appendAt(t, open(t, database, time.Second), "l", seconds...); got != maxChanged {
		t.Errorf("it took %d entries", got)
	}
}

func testSchemaOwner(t *testing.T, database string) {
	conn, asTenant := pgtest.Connect(t, database), strings.Replace(database, "toolgw@", "tenant@", 1)
	mustExec(t, conn, `create role tenant login; revoke create on schema public from public; create schema own authorization tenant`)
	for url, want := range map[string]string{
		asTenant: "must own",
		strings.Replace(database, "/test_", "/absent_", 1):    "create the database",
		strings.Replace(database, "toolgw@", "no:sesame@", 1): "the password",
	} {
		if err := open(t, url, time.Hour).Check(t.Context()); !strings.Contains(Advice(err), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: got %v, and the advice %q", url, err, Advice(err))
		}
	}
	appendAt(t, open(t, asTenant+"&search_path=own", time.Hour), "l", 1)
	mustExec(t, conn, `select from own.toolgw_entries`)
}

func testSchemaBecomesNewer(t *testing.T, database string) {
	db := open(t, database, time.Hour)
	appendAt(t, db, "l", 1)
	mustExec(t, pgtest.Connect(t, database), `insert into toolgw_migrations values (999)`)
	_, _, readErr := db.Logs().Read(t.Context(), "l", store.Span{Limit: 1})
	_, appendErr := db.Logs().Append(t.Context(), "l", 1e6, []store.Entry{{Position: 2e6, Data: []byte("data")}})
	for _, err := range []error{readErr, appendErr, db.Check(t.Context())} {
		if !errors.Is(err, ErrNewerSchema) || !errors.Is(err, store.ErrHistoryAway) {
			t.Errorf("got %v", err)
		}
	}
}

func testPausedCopy(t *testing.T, database string) {
	db, paused := open(t, database, time.Hour), pgtest.Connect(t, database)
	appendAt(t, db, "l", 1)
	mustExec(t, paused, `begin; insert into toolgw_entries select id, 2000000, 'data' from toolgw_logs`)
	if _, err := db.Logs().Append(t.Context(), "l", 1e6, []store.Entry{{Position: 2e6, Data: []byte("data")}}); err != nil {
		t.Fatal(err)
	}
}

// gate passes bytes on while no one holds its lock.
type gate struct {
	to   io.Writer
	lock *sync.RWMutex
}

func (g gate) Write(p []byte) (int, error) {
	g.lock.RLock()
	defer g.lock.RUnlock()
	return g.to.Write(p)
}

// behindGate returns another URL of a database, at which it hangs while the lock is held.
func behindGate(t *testing.T, database string, lock *sync.RWMutex) string {
	u, _ := url.Parse(database)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(gate{to, lock}, from)
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", u.Host); err == nil {
				go pass(server, client)
				go pass(client, server)
			}
		}
	}()
	return strings.Replace(database, u.Host, listener.Addr().String(), 1)
}

func testServerHangs(t *testing.T, database string) {
	var hang sync.RWMutex
	db := open(t, behindGate(t, database, &hang), time.Hour)
	appendAt(t, db, "l", 1)

	var ended error
	_ = db.use(t.Context(), func(ctx context.Context, _ *pgxpool.Pool) error {
		hang.Lock()
		if db.Check(t.Context()) == nil {
			t.Error("the probe passed")
		}
		<-ctx.Done()
		ended = ctx.Err()
		return ended
	})
	if !errors.Is(ended, context.Canceled) {
		t.Errorf("the work under way was not ended by the probe: %v", ended)
	}
	err := db.use(t.Context(), func(context.Context, *pgxpool.Pool) error { return nil })
	if !errors.Is(err, store.ErrHistoryAway) {
		t.Errorf("later work was let through: %v", err)
	}

	hang.Unlock()
	for deadline := time.Now().Add(time.Minute); db.Ping(t.Context()) != nil; { // a reader finds out by itself
		if time.Now().After(deadline) {
			t.Fatal("it stays away")
		}
	}
}
