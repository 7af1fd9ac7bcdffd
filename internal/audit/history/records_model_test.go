package history

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/memory"
	"github.com/toolgw/toolgw/internal/store/storetest"
	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/internal/testutil/proptest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// Every read goes through the merge here. Nothing moves, since the suite swaps and deletes records.
func TestRecordsKeepTheContract(t *testing.T) {
	t.Parallel()
	database := pgtest.Start(t).URL
	everything := store.Movable{Indexes: []string{""}, Records: []store.RecordKind{{}}}
	storetest.Suite{Serial: true}.Run(t, func(t *testing.T) store.Store {
		r, _ := openRecords(t, redistest.Start(t).URL, database, everything)
		return r
	})
}

// pausedMove is a move that has read its records, and may have copied them.
type pausedMove struct {
	found  []store.Placed
	copied bool
}

// recordsModel does the same to a Records and to a store in which nothing moves.
type recordsModel struct {
	records *Records
	model   store.Store
	// name keeps the keys and indexes of one case from those of the others.
	name   string
	paused []*pausedMove
}

func TestMovedRecordsReadAsIfNothingHadMoved(t *testing.T) {
	t.Parallel()
	r, _ := openRecords(t, redistest.Start(t).URL, pgtest.Start(t).URL, testKinds)
	cases := 0
	proptest.Check(t, func(t *rapid.T) {
		cases++
		m := &recordsModel{records: r, model: memory.New(), name: strconv.Itoa(cases)}
		defer m.model.Close()
		t.Repeat(map[string]func(*rapid.T){
			"write": m.write, "write again": m.write, "move": m.move, "begin a move": m.beginMove, "go on moving": m.goOnMoving,
			"get": m.get, "list": m.list,
		})
	})
}

func (m *recordsModel) keys(t *rapid.T) []string {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
		return fmt.Sprint(rapid.SampledFrom(testKinds.Records).Draw(t, "kind").Prefix, m.name, "/", rapid.IntRange(0, 2).Draw(t, "number"))
	}), 1, 4).Draw(t, "keys")
}

func noError(t *rapid.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sameAsModel[V any](t *rapid.T, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(time.Time{})); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func (m *recordsModel) write(t *rapid.T) {
	var batch store.Batch
	for _, key := range m.keys(t) {
		w := placedWrite(key, rapid.StringN(0, 2, -1).Draw(t, "value"), 0)
		w.Join = []store.Place{{Index: "past/" + m.name, Score: rapid.Int64Range(0, 4).Draw(t, "score")}}
		if key[len(key)-1] == '0' {
			w.Join = append(w.Join, store.Place{Index: "past/other/" + m.name, Score: rapid.Int64Range(0, 4).Draw(t, "score")})
		}
		batch.Writes = append(batch.Writes, w)
	}
	for _, s := range []store.Store{m.records, m.model} {
		_, err := s.Commit(t.Context(), batch)
		noError(t, err)
	}
}

func (m *recordsModel) move(t *rapid.T) {
	_, err := m.records.Move(t.Context())
	noError(t, err)
}

func (m *recordsModel) beginMove(t *rapid.T) {
	found, err := m.records.source.Inspect(t.Context(), m.keys(t)...)
	noError(t, err)
	move := &pausedMove{}
	for _, p := range found {
		if p.Exists() {
			move.found = append(move.found, p)
		}
	}
	m.paused = append(m.paused, move)
}

// goOnMoving takes one of the paused moves a step further, or repeats its last step.
func (m *recordsModel) goOnMoving(t *rapid.T) {
	if len(m.paused) == 0 {
		t.Skip("no move has begun")
	}
	move := rapid.SampledFrom(m.paused).Draw(t, "move")
	if move.copied {
		noError(t, m.records.remove(t.Context(), move.found))
		return
	}
	noError(t, m.records.copyOut(t.Context(), move.found))
	move.copied = true
}

func (m *recordsModel) get(t *rapid.T) {
	keys := m.keys(t)
	got, err := m.records.Get(t.Context(), keys...)
	noError(t, err)
	want, err := m.model.Get(t.Context(), keys...)
	noError(t, err)
	sameAsModel(t, got, want)
}

func (m *recordsModel) list(t *rapid.T) {
	index := rapid.SampledFrom([]string{"past/", "past/other/"}).Draw(t, "index") + m.name
	page := store.Page{Limit: rapid.IntRange(1, 6).Draw(t, "limit"), Reverse: rapid.Bool().Draw(t, "reverse")}
	for {
		got, err := m.records.Range(t.Context(), index, page)
		noError(t, err)
		want, err := m.model.Range(t.Context(), index, page)
		noError(t, err)
		sameAsModel(t, got, want)
		if len(got) < page.Limit {
			return
		}
		page.After = got[len(got)-1].Cursor
	}
}
