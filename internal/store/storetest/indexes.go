package storetest

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

func in(index string, score int64) []store.Place { return []store.Place{{Index: index, Score: score}} }

func cursors(members []store.Member) (all []store.Cursor) {
	for _, m := range members {
		all = append(all, m.Cursor)
	}
	return all
}

func byScoreThenKey(a, b store.Cursor) int {
	return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Key, b.Key))
}

// lists checks the keys of a whole index.
func (t T) lists(index string, want ...string) {
	t.Helper()
	var got []string
	for _, m := range t.Range(index, store.Page{Limit: math.MaxInt}) {
		got = append(got, m.Key)
	}
	equal(t, "keys in "+index, got, want)
}

func testPlaces(t T) {
	t.Apply(
		store.Write{Key: "a", Token: 1, Join: append(in("i", 1), in("ii", 1)...)},
		store.Write{Key: "b", Token: 1, Value: []byte("b"), Join: in("i", 1<<53)},
	)
	equal(t, "members", t.Range("i", store.Page{Limit: 9}), []store.Member{
		{Cursor: store.Cursor{Score: 1, Key: "a"}, Record: t.Get("a")},
		{Cursor: store.Cursor{Score: 1 << 53, Key: "b"}, Record: t.Get("b")},
	})
	t.Apply(store.Write{Key: "b", If: 1, Token: 2, Join: in("i", 0)})
	t.lists("i", "b", "a")
	t.Apply(store.Write{Key: "a", If: 1, Token: 2, Leave: []string{"i", "never joined"}})
	t.lists("i", "b")
	t.lists("ii", "a")
	t.Apply(store.Write{Key: "a", If: 2}, store.Write{Key: "a", Token: 3})
	t.lists("ii")
}

func testPages(t T) {
	var writes []store.Write
	var want []store.Cursor
	for i := range 1500 {
		at := store.Cursor{Score: []int64{0, 7, 1<<53 - 1, 1 << 53}[i%4], Key: []string{"a", "B", "\xff"}[i%3] + strconv.Itoa(i)}
		want = append(want, at)
		writes = append(writes, store.Write{Key: at.Key, Token: 1, Join: in("i", at.Score)})
	}
	t.Apply(writes...)
	slices.SortFunc(want, byScoreThenKey)
	equal(t, "page after a key that is not there", cursors(t.Range("i", store.Page{After: store.Cursor{Score: 7}, Limit: 1})), want[375:376])
	equal(t, "page below a score", cursors(t.Range("i", store.Page{After: store.Cursor{Score: 7}, Limit: 1, Reverse: true})), want[374:375])
	for _, reverse := range []bool{false, true} {
		for _, limit := range []int{97, 750, 2000} {
			var got []store.Cursor
			for m, err := range store.Members(t.Context(), t.Store, "i", store.Page{Limit: limit, Reverse: reverse}) {
				t.Must(err)
				got = append(got, m.Cursor)
			}
			equal(t, fmt.Sprintf("pages of %d, reverse %v", limit, reverse), got, want)
		}
		slices.Reverse(want)
	}
}

func (suite Suite) testExpiredPlaces(t T) {
	var writes []store.Write
	var want []store.Cursor
	for i := range int64(2000) {
		w := store.Write{Key: strconv.FormatInt(i, 10), Token: 1, TTL: 10 * brief, Join: in("i", i)}
		if i%20 == 0 && i >= 1000 {
			w.TTL = 0
			want = append(want, store.Cursor{Score: i, Key: w.Key})
		}
		writes = append(writes, w)
	}
	t.Apply(writes...)
	t.awaitExpiry("1999")
	for _, w := range writes {
		if suite.Spread && w.TTL > 0 { // any of them may be the last to expire
			t.awaitExpiry(w.Key)
		}
	}
	t.Apply(store.Write{Key: "1", Token: 2}) // a new record under an old key
	equal(t, "a full page past expired records", cursors(t.Range("i", store.Page{Limit: 3})), want[:3])
	equal(t, "the last page", cursors(t.Range("i", store.Page{Limit: 51})), want)
}

func testPlacesFollowTTL(t T) {
	t.Apply(
		store.Write{Key: "kept", Token: 1, TTL: 10 * brief, Join: in("i", 1)},
		store.Write{Key: "kept", Blind: true, Token: 2, Join: in("j", 1)},
		store.Write{Key: "renewed", Token: 1, TTL: 10 * brief, Join: in("j", 2)},
		store.Write{Key: "renewed", Blind: true, Token: 2, TTL: time.Hour},
		store.Write{Key: "cut short", Token: 1, Join: in("j", 3)},
		store.Write{Key: "cut short", If: 1, Token: 2, TTL: 11 * brief},
	)
	t.awaitExpiry("cut short")
	t.lists("i", "kept")
	t.lists("j", "kept", "renewed")
}

// modelRecord is what the contract says a key holds.
type modelRecord struct {
	token  store.Token
	scores map[string]int64
}

func (m *modelRecord) write(w store.Write) (applied bool) {
	if !w.Blind && w.If != m.token && w.Token != m.token {
		return false
	}
	m.token = w.Token
	if m.scores == nil || m.token == store.Absent {
		m.scores = map[string]int64{}
	}
	for _, index := range w.Leave {
		delete(m.scores, index)
	}
	if m.token != store.Absent && len(w.Join) > 0 {
		m.scores[w.Join[0].Index] = w.Join[0].Score
	}
	return true
}

func testModel(t T) {
	random := rand.New(rand.NewPCG(1, 2))
	indexes := []string{"", "i", "ii"}
	var model [20]modelRecord
	for step := range 300 {
		k, index := random.IntN(len(model)), indexes[random.IntN(3)]
		w := store.Write{Key: strconv.Itoa(k), If: model[k].token, Token: store.Token(step + 1), Blind: random.IntN(4) == 0}
		w.TTL, w.Join, w.Leave = time.Duration(random.IntN(3))*time.Hour, in(index, random.Int64N(3)), indexes[:random.IntN(3)]
		switch random.IntN(8) {
		case 0:
			w.Token = store.Absent
		case 1:
			w.If++
		case 2, 3:
			w.Join = nil
		}
		equal(t, fmt.Sprint("applied at step ", step), t.Commit(store.Batch{Writes: []store.Write{w}})[0].Applied, model[k].write(w))
		equal(t, fmt.Sprint("token at step ", step), t.Get(w.Key).Token, model[k].token)
		var want []store.Cursor
		for k, m := range model {
			if score, ok := m.scores[index]; ok {
				want = append(want, store.Cursor{Score: score, Key: strconv.Itoa(k)})
			}
		}
		slices.SortFunc(want, byScoreThenKey)
		equal(t, fmt.Sprint("index at step ", step), cursors(t.Range(index, store.Page{Limit: 99})), want)
	}
}
