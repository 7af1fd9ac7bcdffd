package test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

func TestLossAroundTheHistory(t *testing.T) {
	eachMovingLog(t, map[string]func(*movingLog, *pgtest.Server){
		"the database is restored":             testDatabaseIsRestored,
		"the database is emptied":              testDatabaseIsEmptied,
		"Redis is lost after a rotation":       testRedisIsLost,
		"Redis is lost after a rollback":       testRedisIsLostAfterARollback,
		"Redis is lost and the database away":  testRedisIsLostWhileTheDatabaseIsAway,
		"Redis is emptied under a gateway":     testRedisIsEmptied,
		"the database is another deployment's": testDatabaseIsForeign,
	})
}

func (m *movingLog) step(g *rig.Gateway, id string) {
	m.Helper()
	g.Call("POST", "/make/1", fmt.Sprintf(`{"id":%q}`, id), "Toolgw-Run: r").WantFresh(http.StatusOK)
}

func (m *movingLog) postgres(program string, args ...string) {
	m.Helper()
	if out, err := exec.Command(pgtest.Program(program), args...).CombinedOutput(); err != nil {
		m.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// acceptLoss checks a gateway whose database lacks a step of the run r, before and after `store accept`.
func (m *movingLog) acceptLoss(g *rig.Gateway, why string) {
	m.Helper()
	m.wantFailure(g, why, "audit", "verify")
	m.step(g, "last")
	m.wantFailure(g, why, "runs", "rollback", "r")
	m.wantFailure(g, "incomplete", "calls", "list", "--strict")
	m.awaitLine(g, "PostgreSQL has lost history")
	awaitMetrics(m.T, g, "toolgw_history_up 0", "toolgw_history_lost 1")

	rig.Equal(m, "accepted", rig.Rows[admin.Acceptance](g, "store", "accept")[0], admin.Acceptance{ID: "store", Accepted: true, History: true})
	awaitMetrics(m.T, g, "toolgw_history_up 1", "toolgw_history_lost 0")
	m.awaitMoved(g)
	m.wantFailure(g, "are missing", "audit", "verify")
	m.wantFailure(g, "lost data since the run began", "runs", "rollback", "r")
	rig.Equal(m, "accepted again", rig.Rows[admin.Acceptance](g, "store", "accept")[0].Accepted, false)
}

func testDatabaseIsRestored(m *movingLog, pg *pgtest.Server) {
	g, dump, restored := m.start(), filepath.Join(m.TempDir(), "dump"), pg.Database(m)
	m.step(g, "first")
	m.read(g, 2)
	m.awaitMoved(g)
	m.postgres("pg_dump", "--format=custom", "--file", dump, m.database)
	m.step(g, "second")
	m.read(g, 2)
	m.awaitMoved(g)

	m.postgres("pg_restore", "--dbname", restored, dump)
	g.Configure(m.config(restored))
	g.Crash()
	m.acceptLoss(g, "set back")
}

func testDatabaseIsEmptied(m *movingLog, _ *pgtest.Server) {
	g := m.start()
	m.step(g, "first")
	m.read(g, 2)
	m.awaitMoved(g)
	m.exec(`alter schema public rename to gone; create schema public`)
	awaitMetrics(m.T, g, "toolgw_history_lost 1")
	m.acceptLoss(g, "it is empty")
}

func testRedisIsLost(m *movingLog, _ *pgtest.Server) {
	const rotated = "a-second-secret-0123456789abcdef0123"
	g := m.start()
	m.read(g, 5)
	g.Configure(m.config(m.database, fmt.Sprintf("secret: [%s, %s]", rotated, rig.Secret)))
	g.Crash()
	m.read(g, 5)
	m.awaitMoved(g)
	g.Stop(os.Kill)

	m.redis = redistest.Start(m.T)
	g = m.start("secret: " + rotated)
	m.wantWhole(g)
	m.awaitLine(g, "Redis did not know the history")
	rig.Equal(m, "calls listed", strings.Count(g.Run("calls", "list", "--json"), "\n"), 10)
	for _, order := range []string{"ord_2", "ord_10"} {
		rig.Equal(m, "calls found for "+order, strings.Count(g.Run("calls", "list", "--search", order, "--strict", "--json"), "\n"), 1)
	}
}

func testRedisIsLostAfterARollback(m *movingLog, _ *pgtest.Server) {
	g := m.start()
	m.step(g, "first")
	byHand := g.Call("POST", "/make/1", `{"id":"second"}`, "Toolgw-Run: r").WantFresh(http.StatusOK)
	g.Run("runs", "rollback", "r", "--skip", byHand.Header.Get("Toolgw-Call-Id"))
	m.awaitMoved(g)
	g.Stop(os.Kill)

	m.redis = redistest.Start(m.T)
	g = m.start()
	m.awaitLine(g, "Redis did not know the history")
	m.wantFailure(g, "earlier, by operator", "runs", "rollback", "r")
	rig.Equal(m, "the two steps and one undo", len(m.tool.Requests()), 3)
}

func testRedisIsLostWhileTheDatabaseIsAway(m *movingLog, _ *pgtest.Server) {
	g := rig.Start(m.T, m.config(strings.Replace(m.database, "/test_", "/absent_", 1)))
	m.wantFailure(g, "incomplete", "calls", "list", "--strict")
	m.wantFailure(g, "PostgreSQL cannot be read", "runs", "rollback", "--agent", "bot", "--since", "1h", "--dry-run")
}

func testRedisIsEmptied(m *movingLog, _ *pgtest.Server) {
	g := m.start()
	m.read(g, 5)
	g.Crash()
	m.read(g, 5)
	m.awaitMoved(g)
	redisMust(m.T, m.redis.Client.FlushAll(m.Context()).Err())
	m.awaitLine(g, "Redis did not know the history")
	g.Run("store", "accept")
	m.read(g, 5)
	m.awaitMoved(g)
	export, _ := g.Try("audit", "export") // it may report the loss
	rig.Equal(m, "the reads in the export", len(exportedRead.FindAllString(export, -1)), m.reads)
	rig.Equal(m, "it misses records", strings.Contains(export, "are missing"), false)
}

func testDatabaseIsForeign(m *movingLog, pg *pgtest.Server) {
	const secret = "secret: another-deployments-secret-0123456789"
	m.start()
	other := newMovingLog(m.T, pg.Database(m))
	other.wantRefused(other.config(m.database, secret), "another deployment") // with an empty Redis
	rig.Start(m.T, other.config("", secret)).Stop(os.Kill)
	other.wantRefused(other.config(m.database, secret), "another deployment") // with its own keys
	other.start(secret)
	other.wantRefused(other.config(m.database, secret), "another deployment") // with its own database
}
