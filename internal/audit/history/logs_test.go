package history

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/memory"
	"github.com/toolgw/toolgw/internal/store/storetest"
	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/internal/testutil/proptest"
)

// openLogs returns a store in which every log moves.
func openLogs(t testing.TB, live store.Store, database string) *Store {
	t.Helper()
	db, err := postgres.Open(database, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	s := New(live, db, Options{Logs: []string{""}, Retention: time.Hour})
	if err := s.link.sync(t.Context()); err != nil {
		t.Fatal(err)
	}
	return s
}

func moveLog(ctx context.Context, s *Store, log string) error {
	for {
		_, full, err := (&logMover{store: s}).move(ctx, logBehind{log: log})
		if !full && !errors.Is(err, postgres.ErrMarkMoved) {
			return err
		}
	}
}

// eagerStore moves every entry as soon as it is stored.
type eagerStore struct{ *Store }

func (s eagerStore) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	results, err := s.Store.Commit(ctx, batch)
	for _, a := range batch.Appends {
		if err == nil {
			err = moveLog(ctx, s.Store, a.Log)
		}
	}
	return results, err
}

func TestMovedLogsKeepTheContract(t *testing.T) {
	t.Parallel()
	pg := pgtest.Start(t)
	storetest.Suite{Serial: true}.Run(t, func(t *testing.T) store.Store { return eagerStore{openLogs(t, memory.New(), pg.Database(t))} })
}

// interruptedStore is a Redis that lets something happen just before and just after each read of a log.
type interruptedStore struct {
	store.Store
	interrupt func()
}

func (s *interruptedStore) Read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	s.interrupt()
	defer s.interrupt()
	return s.Store.Read(ctx, log, span)
}

func (s *interruptedStore) Entries(ctx context.Context, log string, at ...store.Position) ([]store.Entry, error) {
	s.interrupt()
	defer s.interrupt()
	return s.Store.Entries(ctx, log, at...)
}

// logsModel does the same to a log that moves and to one that does not.
type logsModel struct {
	ctx           context.Context
	log           string
	mover, reader *Store
	model         store.Store
	end           store.Position
	// paused has the commits of gateways that have read a batch, and have yet to go on.
	paused []func() error
}

func (m *logsModel) must(t *rapid.T, err error) {
	if err != nil && !errors.Is(err, postgres.ErrMarkMoved) {
		t.Fatal(err)
	}
}

func (m *logsModel) send(t *rapid.T) {
	for _, s := range []store.Store{m.mover, m.model} {
		_, err := s.Commit(m.ctx, store.Batch{Appends: []store.Append{{Log: m.log, Position: m.end, Data: fmt.Append(nil, m.end)}}})
		m.must(t, err)
	}
}

func (m *logsModel) append(t *rapid.T) {
	for range rapid.IntRange(1, 4).Draw(t, "entries") {
		m.end += 2
		m.send(t)
	}
}

// beginMove reads a batch, for a gateway that dies after its commit.
func (m *logsModel) beginMove(t *rapid.T) {
	mark, err := m.mover.db.Logs().Mark(m.ctx, m.log)
	m.must(t, err)
	entries, err := m.mover.Store.Read(m.ctx, m.log, store.Span{After: mark, Limit: rapid.IntRange(1, 4).Draw(t, "limit")})
	m.must(t, err)
	if len(entries) > 0 {
		m.paused = append(m.paused, func() error {
			_, err := m.mover.db.Logs().Append(m.ctx, m.log, mark, entries)
			return err
		})
	}
}

// goOn may repeat a commit, as after a lost reply.
func (m *logsModel) goOn(t *rapid.T) {
	if len(m.paused) > 0 {
		m.must(t, m.paused[rapid.IntRange(0, len(m.paused)-1).Draw(t, "which")]())
	}
}

func (m *logsModel) position(t *rapid.T) store.Position {
	return store.Position(rapid.IntRange(0, int(m.end)+1).Draw(t, "position"))
}

func (m *logsModel) compare(t *rapid.T, read func(store.Store) ([]store.Entry, error)) {
	got, err := read(m.reader)
	m.must(t, err)
	want, err := read(m.model)
	m.must(t, err)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func (m *logsModel) read(t *rapid.T) {
	span := store.Span{After: m.position(t), Limit: rapid.IntRange(1, 30).Draw(t, "limit"), Reverse: rapid.Bool().Draw(t, "reverse")}
	m.compare(t, func(s store.Store) ([]store.Entry, error) { return s.Read(m.ctx, m.log, span) })
}

func (m *logsModel) entries(t *rapid.T) {
	at := []store.Position{m.position(t), m.position(t), m.position(t)}
	m.compare(t, func(s store.Store) ([]store.Entry, error) { return s.Entries(m.ctx, m.log, at...) })
}

func TestLogReadsAsIfNothingHadMoved(t *testing.T) {
	t.Parallel()
	database, live, cases := pgtest.Start(t).URL, memory.New(), 0
	interrupted := &interruptedStore{Store: live}
	mover, reader, ctx := openLogs(t, live, database), openLogs(t, interrupted, database), t.Context()
	proptest.Check(t, func(t *rapid.T) {
		cases++
		m := &logsModel{ctx: ctx, log: fmt.Sprint(cases), mover: mover, reader: reader, model: memory.New()}
		defer m.model.Close()
		move := func(t *rapid.T) { m.must(t, moveLog(ctx, mover, m.log)) }
		interrupted.interrupt = func() {
			if rapid.IntRange(0, 5).Draw(t, "interruption") == 5 {
				move(t)
			}
		}
		m.append(t)
		t.Repeat(map[string]func(*rapid.T){
			"append": m.append, "resend": m.send, "move": move, "begin a move": m.beginMove, "go on": m.goOn, "read": m.read, "entries": m.entries,
		})
		move(t)
		m.compare(t, func(s store.Store) ([]store.Entry, error) { return s.Read(ctx, m.log, store.Span{Limit: 1 << 20}) })
		if left, err := live.Read(ctx, m.log, store.Span{Limit: 2}); err != nil || len(left) != 1 {
			t.Fatalf("Redis is left with %v, %v", left, err)
		}
	})
}

func TestLogWhilePostgreSQLIsAway(t *testing.T) {
	t.Parallel()
	pg := pgtest.Start(t)
	s := openLogs(t, memory.New(), pg.URL)
	st := storetest.T{T: t, Store: s}
	st.Commit(store.Batch{Appends: []store.Append{{Log: "l", Position: 1}, {Log: "l", Position: 2}}})
	st.Must(moveLog(t.Context(), s, "l"))
	st.Commit(store.Batch{Appends: []store.Append{{Log: "l", Position: 3}}})
	pg.Kill()

	check := func(entries []store.Entry, err error) string {
		var positions []store.Position
		for _, e := range entries {
			positions = append(positions, e.Position)
		}
		if errors.Is(err, store.ErrHistoryAway) {
			return fmt.Sprint(positions, " away")
		}
		return fmt.Sprint(positions, " ", err)
	}
	for _, c := range [][2]string{
		{check(s.Read(t.Context(), "l", store.Span{Reverse: true, Limit: 2})), "[3 2] <nil>"},
		{check(s.Read(t.Context(), "l", store.Span{Reverse: true, Limit: 3})), "[3 2] away"},
		{check(s.Read(t.Context(), "l", store.Span{Limit: 3})), "[] away"},
		{check(s.Entries(t.Context(), "l", 3, 1, 2)), "[3] <nil>"},
		{check(s.Entries(t.Context(), "l", 1, 2)), "[] away"},
		{check(nil, moveLog(t.Context(), s, "l")), "[] away"},
		{check(nil, s.Trim(t.Context(), "l", 3)), "[] away"},
		{check(s.Store.Read(t.Context(), "l", store.Span{Limit: 3})), "[3] <nil>"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func TestGatewayWithoutADatabaseNoticesOneBeforeAnythingMoves(t *testing.T) {
	t.Parallel()
	live := memory.New()
	without := New(live, nil, Options{Logs: []string{""}})
	st := storetest.T{T: t, Store: without}
	st.Commit(store.Batch{Appends: []store.Append{{Log: "l", Position: 1}, {Log: "l", Position: 2}}})
	if got := st.Read("l", store.Span{Limit: 9}); len(got) != 2 {
		t.Fatalf("got %v", got)
	}
	with := openLogs(t, live, pgtest.Start(t).URL)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	with.Run(ctx, func(context.Context) (bool, error) { // the other one does not run, as if it were paused
		stop()
		if got, err := without.Read(t.Context(), "l", store.Span{Limit: 9}); !errors.Is(err, store.ErrHistoryNotConfigured) {
			t.Errorf("at the first move it reads %v, %v", got, err)
		}
		return false, nil
	})
}

func TestRestoredDatabaseCannotCatchUpUnnoticed(t *testing.T) {
	t.Parallel()
	database := pgtest.Start(t).URL
	s := openLogs(t, memory.New(), database)
	st := storetest.T{T: t, Store: s}
	st.Commit(store.Batch{Appends: []store.Append{{Log: "l", Position: 1}}})
	st.Must(moveLog(t.Context(), s, "l"))
	_, err := pgtest.Connect(t, database).Exec(t.Context(), `update toolgw_identity set moves = moves - 1`)
	st.Must(err)
	st.Commit(store.Batch{Appends: []store.Append{{Log: "l", Position: 2}}})
	for range 3 {
		if err := moveLog(t.Context(), s, "l"); !errors.Is(err, postgres.ErrLost) {
			t.Fatalf("a move: %v", err)
		}
	}
	if left, _ := s.Store.Read(t.Context(), "l", store.Span{Limit: 9}); len(left) != 2 {
		t.Errorf("Redis is left with %v", left)
	}
}

func TestHistoryIsNotWholeUntilAnEmptiedRedisListsItsLogs(t *testing.T) {
	t.Parallel()
	db := openLogs(t, memory.New(), pgtest.Start(t).URL).db
	s, listed := New(memory.New(), db, Options{}), false
	s.link.relist = func(context.Context) error { listed = true; return nil }
	if err := s.CheckHistory(t.Context()); err != nil || !listed {
		t.Errorf("the check gave %v, and the logs are listed: %t", err, listed)
	}
}
