package postgres

import (
	"errors"
	"testing"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/history/index/indextest"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/testutil/pgtest"
)

func TestIndex(t *testing.T) {
	t.Parallel()
	// With so small a cache, a generation has about 10,000 rows.
	server := pgtest.Start(t, "-c", "max_connections=300", "-c", "shared_buffers=1MB")
	indextest.Run(t, func(t *testing.T) func() index.Index {
		url := server.Database(t)
		return func() index.Index { return open(t, url, indextest.Retention).Index() }
	})

	t.Run("AFrequentTermTakesFewRows", func(t *testing.T) {
		url := server.Database(t)
		var postings []index.Posting
		for i := range store.Position(4 * rowPostings) {
			postings = append(postings, index.Posting{Term: 7, Position: slotEnd(indextest.Start) + i})
		}
		indextest.NewModel(t, open(t, url, indextest.Retention).Index()).Add("a", store.MaxNumber, postings...)
		var rows int
		if err := pgtest.Connect(t, url).QueryRow(t.Context(), `select count(*) from toolgw_index`).Scan(&rows); err != nil || rows != 4 {
			t.Fatalf("%d rows, %v", rows, err)
		}
	})

	t.Run("AFullGenerationIsLeftAndExpires", func(t *testing.T) {
		url := server.Database(t)
		m, conn := indextest.NewModel(t, open(t, url, indextest.Retention).Index()), pgtest.Connect(t, url)
		var postings []index.Posting
		for i := range 11_000 {
			postings = append(postings, index.Posting{Term: index.Term(i), Position: 5})
		}
		m.Add("a", 5, postings...)
		m.Add("a", 6, index.Posting{Term: 7, Position: 6})
		m.Add("b", 7, index.Posting{Term: 7, Position: 4}, index.Posting{Term: 7, Position: 7})
		for limit := range 4 {
			m.Check(index.Span{Limit: 1 + limit}, 7)
			m.Check(index.Span{Limit: 1 + limit, Newest: index.Batch{Position: 5, Chain: "a"}}, 7)
		}
		for expired, want := range []int{2, 1, 0} {
			m.Tidy(store.Position(4 + 2*expired))
			var got int
			if err := conn.QueryRow(t.Context(), `select count(*) from toolgw_index_generations`).Scan(&got); err != nil || got != want {
				t.Errorf("%d generations, want %d: %v", got, want, err)
			}
		}
	})

	t.Run("AFailedCopyLeavesTheMark", func(t *testing.T) {
		url := server.Database(t)
		x := open(t, url, indextest.Retention).Index()
		m := indextest.NewModel(t, x)
		m.Add("a", 5, index.Posting{Term: 7, Position: 5})
		if _, err := pgtest.Connect(t, url).Exec(t.Context(), `alter table toolgw_index add check (term <> 8)`); err != nil {
			t.Fatal(err)
		}
		err := x.Add(t.Context(), index.Stretch{Chain: "a", After: 5, Last: 6, Postings: []index.Posting{{Term: 7, Position: 6}, {Term: 8, Position: 6}}})
		if err == nil || errors.Is(err, index.ErrMoved) {
			t.Fatalf("got %v", err)
		}
		m.CheckMarks()
		m.Check(index.Span{Limit: 9}, 7, 8)
	})

	t.Run("AwayIsNotEmpty", func(t *testing.T) {
		x := open(t, server.Database(t), indextest.Retention).Index()
		indextest.NewModel(t, x).Add("a", 5, index.Posting{Term: 7, Position: 5})
		server.Kill()
		_, marks := x.Marks(t.Context())
		_, find := x.Find(t.Context(), index.Span{Limit: 1}, 7)
		for _, err := range []error{marks, find, x.Add(t.Context(), index.Stretch{Chain: "a", After: 5, Last: 6})} {
			if !errors.Is(err, store.ErrHistoryAway) {
				t.Errorf("got %v", err)
			}
		}
	})
}

func BenchmarkIndexPostgres(b *testing.B) {
	url := pgtest.Start(b).URL
	indextest.Benchmark(b, open(b, url, indextest.Retention).Index(), func() (size int64) {
		const query = `select sum(pg_total_relation_size(relid))::bigint from pg_partition_tree('toolgw_index')`
		if err := pgtest.Connect(b, url).QueryRow(b.Context(), query).Scan(&size); err != nil {
			b.Fatal(err)
		}
		return size
	})
}
