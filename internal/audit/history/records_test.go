package history

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/redisstore"
	"github.com/toolgw/toolgw/internal/store/storetest"
	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

const recordsLife = time.Hour

// testKinds has a kind for each way in which a record can be written.
var testKinds = store.Movable{Indexes: []string{"past/"}, Records: []store.RecordKind{
	{Prefix: "entry/"},
	{Prefix: "head/", Rewritten: true},
	{Prefix: "first/", CreateOnly: true},
	{Prefix: "rare/", CreateOnly: true, Group: func(string) string { return "rare" }},
}}

// aheadStore is a store whose clock a test can set forward.
type aheadStore struct {
	store.Store
	by atomic.Int64
}

func (s *aheadStore) Now() time.Time { return s.Store.Now().Add(time.Duration(s.by.Load())) }

// recordsTest is one gateway's view of a Redis and a database.
type recordsTest struct {
	storetest.T
	*Records
	redis    storetest.T
	clock    *aheadStore
	database string
}

func openRecords(t testing.TB, redisURL, database string, movable store.Movable) (*Records, *aheadStore) {
	t.Helper()
	redis, err := redisstore.Open(t.Context(), redisURL, redisstore.Options{})
	if err != nil {
		t.Fatal(err)
	}
	db, err := postgres.Open(database, recordsLife)
	if err != nil {
		t.Fatal(err)
	}
	clock := &aheadStore{Store: redis}
	r := NewRecords(New(clock, db, Options{Retention: recordsLife, Log: slog.New(slog.DiscardHandler)}), redis, movable)
	t.Cleanup(func() { _ = r.Close() })
	return r, clock
}

func newRecordsTest(t *testing.T, redisURL, database string) recordsTest {
	t.Helper()
	r, clock := openRecords(t, redisURL, database, testKinds)
	return recordsTest{T: storetest.T{T: t, Store: r}, Records: r, redis: storetest.T{T: t, Store: clock}, clock: clock, database: database}
}

// placedWrite returns a write of the kind that its key has, with a place in the index past/all.
func placedWrite(key, value string, score int64) store.Write {
	return store.Write{
		Key: key, Blind: strings.HasPrefix(key, "entry/") || strings.HasPrefix(key, "head/"), Token: store.NewToken(),
		Value: []byte(value), TTL: recordsLife, Join: []store.Place{{Index: "past/all", Score: score}},
	}
}

func (t recordsTest) moveAll() {
	t.Helper()
	for more := true; more; {
		var err error
		more, err = t.Move(t.Context())
		t.Must(err)
	}
}

func (t recordsTest) sweep() {
	t.Helper()
	_, err := t.Sweep(t.Context())
	t.Must(err)
}

// wantListed checks the values that past/all lists.
func (t recordsTest) wantListed(want string) {
	t.Helper()
	var values []string
	for _, m := range t.T.Range("past/all", store.Page{Limit: 100}) {
		values = append(values, string(m.Value))
	}
	if got := strings.Join(values, " "); got != want {
		t.Fatalf("the index lists %q, want %q", got, want)
	}
}

func (t recordsTest) wantRows(want int) {
	t.Helper()
	var got int
	t.Must(pgtest.Connect(t.T.T, t.database).QueryRow(t.Context(), `select count(*) from toolgw_records`).Scan(&got))
	if got != want {
		t.Fatalf("PostgreSQL has %d rows, want %d", got, want)
	}
}

func (t recordsTest) wantBacklog(want int) {
	t.Helper()
	if got := t.Unmoved(); got != want {
		t.Fatalf("the backlog is %d, want %d", got, want)
	}
}

func TestRecordsMove(t *testing.T) {
	t.Parallel()
	pg := pgtest.Start(t)
	for name, test := range map[string]func(recordsTest, *redistest.Server){
		"outdated versions are deleted": func(t recordsTest, _ *redistest.Server) {
			for i := range 3 {
				t.Apply(placedWrite("head/a", fmt.Sprint("head", i), int64(10+i)), placedWrite("first/a", fmt.Sprint("first", i), int64(i)))
				t.moveAll()
			}
			t.wantListed("first0 head2")
			t.wantRows(2)
		},
		"a repeated move adds nothing": func(t recordsTest, _ *redistest.Server) {
			t.Apply(placedWrite("entry/a", "a", 1))
			found, err := t.source.Inspect(t.Context(), "entry/a")
			t.Must(errors.Join(err, t.copyOut(t.Context(), found), t.copyOut(t.Context(), found)))
			t.wantListed("a")
			t.wantRows(1)
		},
		"records expire, and their partitions are dropped": testMovedRecordsExpire,
		"a sweep finds what others have left":              testSweep,
		"a full Redis is emptied": func(t recordsTest, server *redistest.Server) {
			t.Apply(placedWrite("entry/a", "a", 1), placedWrite("rare/b", "b", 2))
			t.Must(server.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
			t.sweep()
			t.moveAll()
			t.wantListed("a b")
			if left := t.redis.Range("past/all", store.Page{Limit: 9}); len(left) > 0 {
				t.Errorf("Redis still has %v", left)
			}
		},
		"readers miss nothing and see nothing twice": testReadsDuringMoves,
		"a cursor may hold any bytes": func(t recordsTest, _ *redistest.Server) {
			t.Apply(placedWrite("entry/a", "a", 1), placedWrite("entry/b", "b", 2))
			t.moveAll()
			if got := t.T.Range("past/all", store.Page{After: store.Cursor{Score: 1, Key: "\xff\x00"}, Limit: 9}); len(got) != 1 {
				t.Errorf("got %v", got)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			test(newRecordsTest(t, server.URL, pg.Database(t)), server)
		})
	}
}

func testMovedRecordsExpire(t recordsTest, _ *redistest.Server) {
	long, forever := placedWrite("first/long", "long", 2), placedWrite("entry/forever", "forever", 3)
	long.TTL, forever.TTL = 3*recordsLife, 0
	t.Apply(placedWrite("entry/a", "a", 1), long, forever)
	t.moveAll()
	for _, step := range []struct {
		after  time.Duration
		listed string
	}{{recordsLife / 2, "a long forever"}, {2 * recordsLife, "long forever"}, {5 * recordsLife, "forever"}} {
		t.clock.by.Store(int64(step.after))
		t.wantListed(step.listed)
		if got := t.T.Get("first/long").Exists(); got != strings.Contains(step.listed, "long") {
			t.Errorf("after %v, Get finds the long-lived record: %v", step.after, got)
		}
		t.sweep()
		t.wantRows(len(strings.Fields(step.listed)))
	}
}

func testSweep(t recordsTest, server *redistest.Server) {
	const left = 2500
	writes := []store.Write{{Key: "entry-like", Token: 1}, {Key: "live/a", Token: 1}}
	for i := range left {
		writes = append(writes, placedWrite("entry/"+strconv.Itoa(i), "v", int64(i)))
	}
	for some := range slices.Chunk(writes, 100) {
		t.redis.Apply(some...)
	}
	t.sweep()
	t.wantBacklog(left)

	other := newRecordsTest(t.T.T, server.URL, t.database)
	other.clock.by.Store(int64(-time.Hour)) // so the rest cannot have ended, however slow this machine is
	other.sweep()
	other.wantBacklog(0)

	t.moveAll()
	t.wantRows(left)
	t.wantBacklog(0)
	if keys := server.Client.Keys(t.Context(), "*[ix]:past/*").Val(); len(keys) > 0 || t.redis.Get("entry/7").Exists() {
		t.Errorf("Redis still has a record, or the indexes %v", keys)
	}
	if !t.redis.Get("entry-like").Exists() || !t.redis.Get("live/a").Exists() {
		t.Error("a record that is no history has left Redis")
	}

	// A gateway whose queue has overflowed does not wait for the rest to end.
	other.redis.Apply(placedWrite("entry/dropped", "v", 0))
	other.unmoved.dropped = 1
	other.sweep()
	other.moveAll()
	other.wantBacklog(0)
	t.wantRows(left + 1)
}

func testReadsDuringMoves(t recordsTest, _ *redistest.Server) {
	const entries = 150
	var written atomic.Int64
	var work sync.WaitGroup
	defer work.Wait()
	defer written.Store(entries)
	t.Apply(placedWrite("head/busy", "head", 1000), placedWrite("first/a", "first", 0))
	for range 2 {
		work.Go(func() {
			for written.Load() < entries {
				_, _ = t.Move(t.Context()) // a failure leaves the records where they are
				time.Sleep(time.Millisecond)
			}
		})
	}
	for i := int64(1); i <= entries; i++ {
		t.T.Commit(store.Batch{Writes: []store.Write{
			placedWrite(fmt.Sprint("entry/", i), "", i), placedWrite("head/busy", "head", 1000+i), placedWrite("first/a", "later", i),
		}})
		var members []store.Member
		for m, err := range store.Members(t.Context(), t.Records, "past/all", store.Page{Limit: 64}) {
			t.Must(err)
			members = append(members, m)
		}
		if len(members) != int(i)+2 || string(members[0].Value) != "first" || members[i+1].Score != 1000+i {
			t.Fatalf("after %d entries the index lists %v", i, members)
		}
	}
}

func TestRecordsWhilePostgreSQLIsAway(t *testing.T) {
	t.Parallel()
	pg := pgtest.Start(t)
	rt := newRecordsTest(t, redistest.Start(t).URL, pg.URL)
	rt.Apply(placedWrite("entry/moved", "moved", 1), placedWrite("rare/moved", "rare", 2))
	rt.moveAll()
	pg.Kill()

	rt.Apply(placedWrite("entry/new", "new", 3))
	if _, err := rt.Move(t.Context()); !errors.Is(err, store.ErrHistoryAway) {
		t.Fatalf("Move: %v", err)
	}
	rt.wantBacklog(1)
	for key, needsDatabase := range map[string]bool{
		"entry/new": false, "live/absent": false, "rare/absent": false, "entry/moved": true, "entry/absent": true, "rare/moved": true,
	} {
		_, getErr := rt.Records.Get(t.Context(), key)
		_, _, bothErr := rt.ReadAndGet(t.Context(), "log", 0, 1, key)
		for _, err := range []error{getErr, bothErr} {
			if (err != nil) != needsDatabase || errors.Is(err, store.ErrHistoryAway) != needsDatabase {
				t.Errorf("reading %s: %v", key, err)
			}
		}
	}
	if _, err := rt.Records.Range(t.Context(), "past/all", store.Page{Limit: 1}); !errors.Is(err, store.ErrHistoryAway) {
		t.Errorf("Range: %v", err)
	}

	pg.Restart()
	rt.Eventually("the backlog to move", func() bool { _, _ = rt.Move(t.Context()); return rt.Unmoved() == 0 })
	rt.wantListed("moved rare new")
	rt.wantRows(3)
}

func TestUnmovedIsBounded(t *testing.T) {
	var u unmoved
	for i := range maxUnmoved + 3 {
		u.add(strconv.Itoa(i), "0")
	}
	if held, dropped := u.count(); held != maxUnmoved || dropped != 3 {
		t.Fatalf("%d keys are held, and %d dropped", held, dropped)
	}
	failed, _ := u.take()
	u.settle(failed, false)
	if next, more := u.take(); len(next) != maxMove/2 || next[0] != strconv.Itoa(maxMove) || !more {
		t.Errorf("after a failure the batch has %d keys, from %s on", len(next), next[0])
	}
}
