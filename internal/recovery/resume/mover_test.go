package resume

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
	"github.com/toolgw/toolgw/internal/testutil/pgtest"
)

const week = 7 * 24 * time.Hour

// hookedArchive is a real archive, which lets a test act just after a Put and just before a From.
type hookedArchive struct {
	Archive
	afterPut, beforeFrom func() error
}

func (a *hookedArchive) Put(ctx context.Context, byScope map[string][]store.Member) error {
	if err := a.Archive.Put(ctx, byScope); err != nil || a.afterPut == nil {
		return err
	}
	return a.afterPut()
}

func (a *hookedArchive) From(ctx context.Context, scope string, written time.Time, token store.Token) ([]store.Member, error) {
	if a.beforeFrom != nil {
		if err := a.beforeFrom(); err != nil {
			return nil, err
		}
	}
	return a.Archive.From(ctx, scope, written, token)
}

// fixture has two gateways on one store. plain has no archive.
type fixture struct {
	t             *testing.T
	moving, plain *Launches
	archive       *hookedArchive
	sql           *pgx.Conn
}

func newFixture(t *testing.T, url string) *fixture {
	db := must[*postgres.DB](t)(postgres.Open(url, week))
	t.Cleanup(db.Close)
	s, log := memory.New(), slog.New(slog.DiscardHandler)
	keys := must[*keyring.Keyring](t)(keyring.Open(t.Context(), s, []secret.Text{secret.New("a-secret-for-the-tests-0123456789ab")}))
	archive := &hookedArchive{Archive: postgres.Answers{DB: db}}
	return &fixture{t, New(s, archive, keys, log), New(s, nil, keys, log), archive, pgtest.Connect(t, url)}
}

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (f *fixture) enter(ls *Launches, run string, launch int) *Launch {
	return must[*Launch](f.t)(ls.Enter(f.t.Context(), Caller{Name: "bot", Run: run, Launch: fmt.Sprint(launch)}, week))
}

func answerOf(body string) Answer {
	return Answer{Outcome: call.Done, Response: &call.Response{Status: 200, Header: http.Header{"Etag": {fmt.Sprint(len(body))}}, Body: []byte(body)}}
}

// keep stores the answer of a read in a run's first launch.
func (f *fixture) keep(ls *Launches, run, id, body string) *Launch {
	l := f.enter(ls, run, 1)
	e := &Entry{Request: Request{Kind: Looks, Content: "poll"}, ID: id, Call: id}
	must[[]store.Result](f.t)(ls.store.Commit(f.t.Context(), store.Batch{Writes: l.Keep(e, answerOf(body), 1<<30)}))
	return l
}

// find asks for the next answer in a run's second launch, as the pipeline does.
func (f *fixture) find(ls *Launches, run string) (Found, error) {
	l := f.enter(ls, run, 2)
	found, err := l.Find(f.t.Context(), Request{Kind: Looks, Content: "poll"}, nil)
	if err != nil {
		err = errors.Join(err, l.GiveBack(f.t.Context()))
	}
	return found, err
}

func (f *fixture) wantReplay(run string, bodies ...string) {
	f.t.Helper()
	for i, body := range bodies {
		if got := must[Found](f.t)(f.find(f.moving, run)).Answer; !reflect.DeepEqual(got, answerOf(body)) {
			f.t.Fatalf("answer %d of %s is %.200s", i, run, fmt.Sprintf("%+v", got.Response))
		}
	}
}

func (f *fixture) mover(keep time.Duration) *Mover {
	return f.moving.Mover(func() time.Duration { return keep })
}

func (f *fixture) finish(step func(context.Context) (bool, error)) {
	f.t.Helper()
	for more := true; more; {
		more = must[bool](f.t)(step(f.t.Context()))
	}
}

func (f *fixture) wantRows(answers, scopes int) {
	f.t.Helper()
	var got [2]int
	err := f.sql.QueryRow(f.t.Context(), `select (select count(*) from toolgw_answers), (select count(*) from toolgw_answer_scopes)`).Scan(&got[0], &got[1])
	if err != nil || got != [2]int{answers, scopes} {
		f.t.Fatalf("the archive has %d answers in %d scopes, want %d in %d (%v)", got[0], got[1], answers, scopes, err)
	}
}

func (f *fixture) wantStub(l *Launch, id string) {
	f.t.Helper()
	if stored := must[store.Record](f.t)(store.GetOne(f.t.Context(), l.store, l.scope.answerKey(id))); len(stored.Value) != stubSize {
		f.t.Fatalf("the store has %d bytes of answer %s", len(stored.Value), id)
	}
}

func TestMovedAnswers(t *testing.T) {
	server := pgtest.Start(t)
	for name, test := range map[string]func(*testing.T, *fixture){
		"are replayed as they were, with few reads":       testReplayAfterMove,
		"include those from before the archive":           testSweep,
		"move once though a gateway dies half way":        testDeathAfterPut,
		"never replace a newer answer":                    testAnswerChangesDuringMove,
		"keep their position while they cannot be read":   testUnreadableAnswer,
		"take no position while they are being fetched":   testRetryDuringFetch,
		"are deleted with their run, even if they lag":    testExpiry,
		"outlast a run that the store has lost by a time": testLostRun,
	} {
		t.Run(name, func(t *testing.T) { test(t, newFixture(t, server.Database(t))) })
	}
}

func testReplayAfterMove(t *testing.T, f *fixture) {
	random, reads := rand.New(rand.NewPCG(1, 2)), 0
	var bodies []string
	var l *Launch
	for i := range 3 * movePage {
		size := random.IntN(2000)
		if i%100 == 0 {
			size = moveBytes/movePage + random.IntN(1<<20)
		}
		bodies = append(bodies, fmt.Sprint(i, strings.Repeat("\x00\n", size/2)))
		l = f.keep(f.moving, "run", fmt.Sprintf("call-%03d", i), bodies[i])
	}
	f.finish(f.mover(week).Move)
	f.wantRows(len(bodies), 1)
	for i := range bodies {
		f.wantStub(l, fmt.Sprintf("call-%03d", i))
	}
	f.archive.beforeFrom = func() error { reads++; return nil }
	f.wantReplay("run", bodies...)
	if reads == 0 || reads > len(bodies)/20 {
		t.Errorf("%d answers took %d reads", len(bodies), reads)
	}
}

func testSweep(_ *testing.T, f *fixture) {
	const runs = scopesPage + 2
	large := strings.Repeat("x", moveBytes+1)
	var launches []*Launch
	for i := range runs {
		launches = append(launches, f.keep(f.plain, fmt.Sprint(i), "first", fmt.Sprint("answer ", i)))
	}
	f.keep(f.plain, "0", "second", large)
	f.finish(f.mover(week).Sweep)
	f.finish(f.mover(week).Sweep) // another gateway finds only stubs
	f.wantRows(runs+1, runs)
	for i, l := range launches {
		f.wantStub(l, "first")
		f.wantReplay(fmt.Sprint(i), fmt.Sprint("answer ", i))
	}
	f.wantReplay("0", large)
}

func testDeathAfterPut(t *testing.T, f *fixture) {
	l := f.keep(f.moving, "run", "a", "paid")
	f.archive.afterPut = func() error { return store.ErrHistoryAway }
	if _, err := f.mover(week).Move(t.Context()); err == nil {
		t.Fatal("the move did not fail")
	}
	if kept := must[*Answer](t)(f.enter(f.plain, "run", 1).AnswerOf(t.Context(), &Entry{ID: "a"})); !reflect.DeepEqual(*kept, answerOf("paid")) {
		t.Fatalf("the store has %+v", kept)
	}
	f.archive.afterPut = nil
	f.finish(f.mover(week).Move)
	f.wantStub(l, "a")
	f.wantRows(1, 1)
	f.wantReplay("run", "paid")
}

func testAnswerChangesDuringMove(t *testing.T, f *fixture) {
	f.keep(f.moving, "run", "a", "first")
	l := f.keep(f.moving, "run", "b", "old")
	f.archive.afterPut = func() error {
		f.archive.afterPut = nil
		_, err := store.Swap(t.Context(), l.store, l.putAnswer("b", answerOf("new")))
		return err
	}
	f.finish(f.mover(week).Move)
	f.wantReplay("run", "first") // this reads the old answer ahead
	f.finish(f.mover(week).Move)
	f.wantStub(l, "b")
	f.wantReplay("run", "new")
}

func testUnreadableAnswer(t *testing.T, f *fixture) {
	f.keep(f.moving, "run", "a", "running")
	f.keep(f.moving, "run", "b", "done")
	f.finish(f.mover(week).Move)
	wantError := func(ls *Launches, want error) {
		t.Helper()
		if found, err := f.find(ls, "run"); !errors.Is(err, want) {
			t.Fatalf("got %+v and %v, want %v", found, err, want)
		}
	}
	exec := func(sql string) {
		if _, err := f.sql.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	wantError(f.plain, store.ErrHistoryAway)
	exec(`create table backup as select * from toolgw_answers; delete from toolgw_answers where key like '%/a'`)
	wantError(f.moving, ErrAnswerLost)
	exec(`insert into toolgw_answers select * from backup on conflict do nothing`)
	f.wantReplay("run", "running", "done")
}

func testRetryDuringFetch(t *testing.T, f *fixture) {
	f.keep(f.moving, "run", "a", "running")
	f.keep(f.moving, "run", "b", "done")
	f.finish(f.mover(week).Move)
	f.archive.beforeFrom = func() error {
		f.archive.beforeFrom = nil
		f.wantReplay("run", "running")
		return context.Canceled
	}
	if _, err := f.find(f.moving, "run"); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	f.wantReplay("run", "done")
}

func testExpiry(t *testing.T, f *fixture) {
	f.keep(f.moving, "active", "a", "stays")
	l := f.keep(f.moving, "quiet", "a", "goes")
	f.finish(f.mover(week).Move)
	expire := func() error {
		_, err := f.moving.expire(t.Context(), l.scope, -time.Second, 0)
		return err
	}
	if err := expire(); err != nil {
		t.Fatal(err)
	}
	f.wantRows(1, 1)

	// A gateway without the archive expires this run.
	l = f.keep(f.moving, "late", "a", "goes")
	f.finish(f.mover(week).Move)
	must[time.Duration](t)(f.plain.expire(t.Context(), l.scope, -time.Second, 0))
	f.wantRows(2, 2)
	f.finish(f.mover(-time.Second).Prune)
	f.wantRows(1, 1)
	f.wantReplay("active", "stays")
}

func testLostRun(t *testing.T, f *fixture) {
	l := f.keep(f.moving, "run", "a", "paid")
	f.finish(f.mover(week).Move)
	must[store.Result](t)(store.Swap(t.Context(), l.store, store.Write{Key: l.scope.headKey(), Blind: true}))
	if _, err := f.sql.Exec(t.Context(), `update toolgw_answer_scopes set checked = 0`); err != nil {
		t.Fatal(err)
	}
	f.finish(f.mover(week).Prune)
	f.wantRows(1, 1)
	f.finish(f.mover(-time.Second).Prune)
	f.wantRows(0, 0)
}

func TestFetchedAnswersAreBounded(t *testing.T) {
	var f fetched
	const count, size = 100, 1 << 20
	record, held := store.Record{Value: make([]byte, size), Token: 1}, 0
	for i := range count {
		f.add([]store.Member{{Cursor: store.Cursor{Key: fmt.Sprint(i)}, Record: record}})
	}
	if !f.remove(fmt.Sprint(count - 1)).Exists() {
		t.Error("the newest answer is gone")
	}
	for i := range count {
		held += len(f.remove(fmt.Sprint(i)).Value)
	}
	if held+size > maxFetched {
		t.Errorf("it holds %d bytes", held+size)
	}
}
