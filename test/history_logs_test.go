package test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

// movingLog is a deployment with its own Redis and database. It counts the reads that its gateways have answered.
type movingLog struct {
	*testing.T
	redis    *redistest.Server
	tool     *rig.Tool
	database string
	reads    int
}

func newMovingLog(t *testing.T, database string) *movingLog {
	return &movingLog{T: t, redis: redistest.Start(t), tool: rig.NewTool(t, echoThing), database: database}
}

// config has no history if database is empty.
func (m *movingLog) config(database string, top ...string) rig.Config {
	if database != "" {
		top = append(top, fmt.Sprintf("history: {postgres: %q}", database))
	}
	return rig.Config{Store: rig.Store{Redis: m.redis}, URL: m.tool.URL, Upstream: "unlisted: allow, " + undoableTools, Top: strings.Join(top, "\n")}
}

func (m *movingLog) start(top ...string) *rig.Gateway {
	return rig.Start(m.T, m.config(m.database, top...))
}

func (m *movingLog) read(g *rig.Gateway, n int) {
	m.Helper()
	for range n {
		m.reads++
		g.Call("GET", fmt.Sprint("/orders/ord_", m.reads), "").WantFresh(http.StatusOK)
	}
}

// awaitMoved waits until Redis has only the last entry of each chain, and nothing else is left to move.
func (m *movingLog) awaitMoved(g *rig.Gateway) {
	m.Helper()
	rig.Until(m, "the log has left Redis", func() bool {
		for _, key := range m.redis.Client.Keys(m.Context(), "*audit:log:*").Val() {
			if m.redis.Client.XLen(m.Context(), key).Val() > 1 {
				return false
			}
		}
		return true
	})
	awaitMetrics(m.T, g, "toolgw_history_backlog_records 0", "toolgw_history_unmoved_keys 0")
}

var exportedRead = regexp.MustCompile(`/orders/ord_\d+`)

// wantWhole checks that the log verifies, and has each read once.
func (m *movingLog) wantWhole(g *rig.Gateway) {
	m.Helper()
	g.Run("audit", "verify")
	paths, distinct := exportedRead.FindAllString(g.Run("audit", "export"), -1), map[string]bool{}
	for _, path := range paths {
		distinct[path] = true
	}
	rig.Equal(m, "the reads in the export", len(paths), m.reads)
	rig.Equal(m, "the distinct ones", len(distinct), m.reads)
}

func (m *movingLog) count(query string) (n int) {
	m.Helper()
	conn := pgtest.Connect(m, m.database)
	defer conn.Close(m.Context())
	redisMust(m.T, conn.QueryRow(m.Context(), query).Scan(&n))
	return n
}

func (m *movingLog) exec(sql string) {
	m.Helper()
	_, err := pgtest.Connect(m, m.database).Exec(m.Context(), sql)
	redisMust(m.T, err)
}

func (m *movingLog) wantFailure(g *rig.Gateway, want string, args ...string) {
	m.Helper()
	if out, err := g.Try(args...); err == nil || !strings.Contains(out+err.Error(), want) {
		m.Fatalf("toolgw %v should fail with %q; got %v and\n%s", args, want, err, out)
	}
}

func (m *movingLog) wantRefused(c rig.Config, want string) {
	m.Helper()
	g := rig.New(m.T)
	g.Configure(c)
	m.wantFailure(g, want, "serve", "--config", "toolgw.yaml")
}

func (m *movingLog) awaitLine(g *rig.Gateway, text string) {
	m.Helper()
	rig.Until(m, "the log says "+text, func() bool { return strings.Contains(g.Log(), text) })
}

// eachMovingLog runs cases side by side, on databases of one server.
func eachMovingLog(t *testing.T, cases map[string]func(*movingLog, *pgtest.Server)) {
	t.Parallel()
	pg := pgtest.Start(t)
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newMovingLog(t, pg.Database(t)), pg)
		})
	}
}

func TestLogMovesOnceThroughCrashes(t *testing.T) {
	t.Parallel()
	pg := pgtest.Start(t)
	m := newMovingLog(t, pg.URL)
	a, b, dead := m.start(), m.start(), m.start()
	moveBegins := func(g *rig.Gateway) {
		before := m.count(`select count(*) from toolgw_entries`)
		rig.Until(t, "a batch has moved", func() bool { m.read(g, 3); return m.count(`select count(*) from toolgw_entries`) > before })
	}
	moveBegins(dead)
	m.read(dead, 5)
	dead.Stop(os.Kill)
	moveBegins(a)
	pg.Kill()
	m.read(a, 20)
	a.Crash()
	m.read(a, 20)
	m.read(b, 20)
	b.Signal(syscall.SIGSTOP)
	pg.Restart()
	m.awaitMoved(a)
	b.Signal(syscall.SIGCONT)
	m.read(b, 20)
	m.awaitMoved(b)
	m.wantWhole(b)
	rig.Equal(t, "repeated rows", m.count(`select count(*) - count(distinct (log, position)) from toolgw_entries`), 0)
}

// historyMetrics begins the names of the metrics that a gateway has only with PostgreSQL.
const historyMetrics = "toolgw_history_"

func TestCallsGoOnWhileTheDatabaseIsAway(t *testing.T) {
	t.Parallel()
	pg := pgtest.Start(t)
	m := newMovingLog(t, pg.URL)
	g := m.start()
	m.read(g, 5)
	m.awaitMoved(g)
	pg.Kill()
	m.read(g, 7)
	late := m.start()
	for _, g := range []*rig.Gateway{g, late} {
		scrape := awaitMetrics(t, g, "toolgw_history_up 0", "toolgw_history_lost 0", "toolgw_history_backlog_records 7")
		rig.Equal(t, "the backlog has no age", strings.Contains(scrape, "toolgw_history_backlog_age_seconds 0\n"), false)
		for _, query := range monitoringQueries(t) {
			if missing := namesNotScraped(query, scrapedNames(scrape)); missing != nil && strings.Contains(query, historyMetrics) {
				t.Errorf("a scrape has no %v, for %s", missing, query)
			}
		}
		rig.Equal(t, "/readyz", askReadiness(t, g), "200 ok\n")
		m.wantFailure(g, "PostgreSQL cannot be read", "audit", "verify")
		m.wantFailure(g, "PostgreSQL cannot be read", "audit", "export")
		m.wantFailure(g, "incomplete", "calls", "list", "--strict")
		rig.Equal(t, "the recent calls listed", strings.Count(g.Run("calls", "list", "--json"), "\n"), 1+7)
	}
	pg.Restart()
	m.awaitMoved(g)
	m.awaitLine(g, "PostgreSQL is back")
	m.wantWhole(g)
	rig.Equal(t, "lines about the outage", strings.Count(g.Log(), "PostgreSQL is away"), strings.Count(g.Log(), "PostgreSQL is back"))
}

func TestMovedLog(t *testing.T) {
	eachMovingLog(t, map[string]func(*movingLog, *pgtest.Server){
		"out of a Redis that is full":   testLogLeavesAFullRedis,
		"retention drops partitions":    testRetentionDropsPartitions,
		"tampering is found":            testMovedLogIsTamperedWith,
		"a later schema is refused":     testLaterSchemaIsRefused,
		"a wrong user is named":         testWrongUserIsNamed,
		"a rolling start, and a detach": testRollingStartAndDetach,
	})
}

func testLogLeavesAFullRedis(m *movingLog, _ *pgtest.Server) {
	g := rig.Start(m.T, m.config(""))
	m.read(g, 150)
	g.Stop(os.Kill)
	g.Configure(m.config(m.database))
	redisMust(m.T, m.redis.Client.ConfigSet(m.Context(), "maxmemory", "1").Err())
	g.Start()
	m.awaitLine(g, "Redis is full")
	m.awaitMoved(g)
	redisMust(m.T, m.redis.Client.ConfigSet(m.Context(), "maxmemory", "0").Err())
	m.wantWhole(g)
}

func testRetentionDropsPartitions(m *movingLog, _ *pgtest.Server) {
	g := m.start("audit: {retention: 60s}")
	m.read(g, 5)
	m.awaitMoved(g)
	oldest := fmt.Sprint(`select count(*) from toolgw_entries where position <= `, m.count(`select max(position) from toolgw_entries`))
	g.Configure(m.config(m.database, "audit: {retention: 3s}"))
	g.Crash()
	rig.Until(m, "this chain's start has expired too", func() bool {
		m.read(g, 1)
		g.Run("audit", "verify")
		return m.count(oldest) == 0 && !strings.Contains(g.Run("audit", "export"), `ord_6"`)
	})
	rig.Until(m, "nothing is left", func() bool {
		return m.count(`select count(*) from pg_inherits where inhparent = 'toolgw_entries'::regclass`)+m.count(`select count(*) from toolgw_logs`) == 0
	})
	g.Run("audit", "verify")
}

func testMovedLogIsTamperedWith(m *movingLog, _ *pgtest.Server) {
	g := m.start()
	m.read(g, 5)
	m.awaitMoved(g)
	m.exec(`create table kept as select * from toolgw_entries`)
	for _, change := range []string{
		`delete from toolgw_entries where position = (select min(position) from kept)`,
		`delete from toolgw_entries where position = (select max(position) from kept)`,
		`update toolgw_entries set data = data || 'x' where position = (select max(position) from kept)`,
	} {
		m.exec(change)
		m.wantFailure(g, "seq ", "audit", "verify")
		m.exec(`delete from toolgw_entries where position in (select position from kept); insert into toolgw_entries select * from kept`)
	}
	m.wantWhole(g)
}

func testLaterSchemaIsRefused(m *movingLog, _ *pgtest.Server) {
	g := m.start()
	m.exec(`insert into toolgw_migrations values (999)`)
	m.read(g, 3)
	m.awaitLine(g, "newer toolgw")
	m.wantFailure(g, "newer toolgw", "audit", "verify")
	m.wantRefused(m.config(m.database), "newer toolgw")
	rig.Equal(m, "moved entries", m.count(`select count(*) from toolgw_entries`), 0)
}

func testWrongUserIsNamed(m *movingLog, _ *pgtest.Server) {
	g := rig.Start(m.T, m.config(strings.Replace(m.database, "toolgw@", "stranger:open-sesame@", 1)))
	m.read(g, 1)
	m.awaitLine(g, "check the user and the password")
	rig.Equal(m, "the password is in the log", strings.Contains(g.Log(), "open-sesame"), false)
}

func testRollingStartAndDetach(m *movingLog, _ *pgtest.Server) {
	old := rig.Start(m.T, m.config(""))
	m.read(old, 20)
	m.wantWhole(old)
	g := m.start()
	m.read(old, 5)
	m.awaitMoved(g)
	m.wantWhole(g)
	m.wantFailure(old, "no history.postgres", "audit", "export")
	awaitMetrics(m.T, old, "toolgw_history_up 0")
	m.wantRefused(m.config(""), "toolgw store detach")

	g.Run("store", "detach")
	m.awaitLine(g, "has been detached")
	without := rig.Start(m.T, m.config(""))
	m.read(without, 5)
	m.wantFailure(without, "are missing", "audit", "verify")

	g.Crash() // with history, so it attaches the database again
	m.awaitMoved(g)
	m.wantWhole(g)
}
