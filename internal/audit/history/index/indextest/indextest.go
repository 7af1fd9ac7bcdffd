// Package indextest is the one suite of tests and benchmarks for every implementation of index.Index.
package indextest

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/store"
)

// Retention is the retention that the indexes under test must have.
const Retention = 30 * 24 * time.Hour

// Start is a position from which the suite counts.
const Start store.Position = 1_700_000_000_000_000

const (
	second = store.Position(time.Second / time.Microsecond)
	day    = 24 * 60 * 60 * second
)

// Run tests an implementation. create makes an empty index, and returns a function that opens it as one
// more gateway would.
func Run(t *testing.T, create func(*testing.T) func() index.Index) {
	for _, c := range []struct {
		name string
		run  func(*testing.T, func() index.Index)
	}{
		{"Empty", testEmpty}, {"Marks", testMarks}, {"BadInput", testBadInput}, {"Extremes", testExtremes},
		{"Random", testRandom}, {"FrequentTerm", testFrequentTerm}, {"ManyTerms", testManyTerms},
		{"ManyChains", testManyChains}, {"Expiry", testExpiry}, {"OneWinner", testOneWinner}, {"Gateways", testGateways},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, create(t)) })
	}
}

// Term returns the nth of a series of terms that are spread as digests are.
func Term(n int) index.Term { return index.Term(rand.NewPCG(uint64(n), 1).Uint64()) }

func at(position store.Position, term index.Term) index.Posting {
	return index.Posting{Term: term, Position: position}
}

func testEmpty(t *testing.T, open func() index.Index) {
	m := NewModel(t, open())
	m.Tidy(Start)
	m.CheckMarks()
	m.Check(index.Span{Limit: 1}, 7)
	m.Check(index.Span{Limit: 1})
}

func testMarks(t *testing.T, open func() index.Index) {
	m := NewModel(t, open())
	m.Add("a", Start+5, at(Start+1, 7))
	m.Add("a", Start+9) // batches without a term
	for _, s := range []index.Stretch{{Chain: "a"}, {Chain: "a", After: Start + 5}, {Chain: "a", After: Start + 10}, {Chain: "b", After: Start}} {
		for _, s.Postings = range [][]index.Posting{nil, {at(Start+20, 7)}} {
			s.Last = Start + 20
			if err := open().Add(t.Context(), s); !errors.Is(err, index.ErrMoved) {
				t.Errorf("%+v: got %v", s, err)
			}
		}
	}
	m.CheckMarks()
	m.Check(index.Span{Limit: 9}, 7)
}

func testBadInput(t *testing.T, open func() index.Index) {
	x := open()
	for _, s := range []index.Stretch{
		{Last: -1},
		{Last: store.MaxNumber + 1},
		{Last: Start, Postings: []index.Posting{at(Start+1, 7)}},
		{Last: Start, Postings: []index.Posting{at(0, 7)}},
	} {
		if err := x.Add(t.Context(), s); err == nil || errors.Is(err, index.ErrMoved) {
			t.Errorf("%+v: got %v", s, err)
		}
	}
	if _, err := x.Find(t.Context(), index.Span{}, 7); !errors.Is(err, store.ErrLimit) {
		t.Errorf("no limit: got %v", err)
	}
	NewModel(t, x).CheckMarks()
}

func testExtremes(t *testing.T, open func() index.Index) {
	m := NewModel(t, open())
	terms := []index.Term{0, 1, math.MaxInt64, math.MaxInt64 + 1, math.MaxUint64, 0}
	var postings []index.Posting
	for _, term := range terms {
		postings = append(postings, at(1, term), at(Start, term), at(store.MaxNumber, term))
	}
	given := slices.Clone(postings)
	for _, chain := range []string{"a", "B", "b'; --"} {
		m.Add(chain, store.MaxNumber, postings...)
		m.Tidy(0)
	}
	if !slices.Equal(given, postings) {
		t.Error("Add changed its argument")
	}
	m.Check(index.Span{Limit: math.MaxInt}, terms...)
	m.Check(index.Span{Limit: 2, Newest: index.Batch{Position: Start, Chain: "a"}}, terms...)
	m.Check(index.Span{Limit: 2, Newest: index.Batch{Position: Start}}, terms...)
	m.Check(index.Span{Limit: 2, Newest: index.Batch{Position: math.MaxInt64}}, terms...)
	m.Check(index.Span{Limit: 2, Newest: index.Batch{Position: 1, Chain: "z"}, Oldest: Start}, terms...)
}

// testRandom adds stretches of all sizes, out of time order. Chains often share a position.
func testRandom(t *testing.T, open func() index.Index) {
	m, rng := NewModel(t, open()), rand.New(rand.NewPCG(1, 1))
	term := func() index.Term { return Term(rng.IntN(1 << rng.IntN(14))) }
	chain := func() string { return fmt.Sprint("chain-", rng.IntN(6)) }
	for range 80 {
		name, batches := chain(), 1+rng.Int64N(200)
		after := max(m.marks[name], Start) + store.Position(rng.IntN(20)/19)*3*day
		postings := make([]index.Posting, 1<<rng.IntN(12))
		for i := range postings {
			postings[i] = at(after+store.Position(1+rng.Int64N(batches))*second, term())
		}
		m.Add(name, after+store.Position(batches)*second, postings...)
		if rng.IntN(5) == 0 {
			m.Tidy(0)
		}
		span := index.Span{Limit: 1 << rng.IntN(11)}
		if rng.IntN(2) == 0 {
			span.Newest = index.Batch{Position: postings[0].Position, Chain: chain()}
		}
		if rng.IntN(2) == 0 {
			span.Oldest = after - store.Position(rng.IntN(300))*second
		}
		m.Check(span, Term(0), postings[0].Term, term(), term(), term())
	}
	m.CheckMarks()
}

func testFrequentTerm(t *testing.T, open func() index.Index) {
	const chains, batches, page = 3, 4000, 701
	m := NewModel(t, open())
	for chain := range chains {
		var postings []index.Posting
		for i := range store.Position(batches) {
			postings = append(postings, at(Start+i*second/100, 7))
		}
		m.Add(fmt.Sprint(chain), Start+day, postings...)
	}
	for range 2 {
		seen := 1
		for span := (index.Span{Limit: page}); ; {
			found := m.Check(span, 7)[0]
			if seen, span.Newest = seen+len(found)-1, found[len(found)-1]; len(found) < page {
				break
			}
		}
		if seen != chains*batches {
			t.Fatalf("the pages have %d batches", seen)
		}
		m.Tidy(0)
	}
}

func testManyTerms(t *testing.T, open func() index.Index) {
	m := NewModel(t, open())
	var postings []index.Posting
	var terms []index.Term
	for i := range 40_000 {
		if postings = append(postings, at(Start+store.Position(i), Term(i))); i%40 == 0 {
			terms = append(terms, Term(i), Term(-1-i))
		}
	}
	m.Add("a", Start+day, postings...)
	m.Add("b", Start+day, postings[:999]...)
	m.Check(index.Span{Limit: 1}, terms...)
	m.Check(index.Span{Limit: 5}, terms...)
}

func testManyChains(t *testing.T, open func() index.Index) {
	m := NewModel(t, open())
	for i := range store.Position(300) {
		m.Add(fmt.Sprint(i), Start+i, at(Start+i, 7))
	}
	m.Tidy(0)
	m.Add("0", Start+day, at(Start+day, 7))
	m.index = open()
	if err := m.index.Add(t.Context(), index.Stretch{Chain: "1", Last: Start + day}); !errors.Is(err, index.ErrMoved) {
		t.Errorf("got %v", err)
	}
	m.CheckMarks()
	m.Check(index.Span{Limit: 1000}, 7)
}

func testExpiry(t *testing.T, open func() index.Index) {
	m := NewModel(t, open())
	m.Add("ended", Start, at(Start, 7))
	for days := range store.Position(30) {
		m.Add("running", Start+days*day, at(Start+days*day, 7))
		m.Tidy(0)
	}
	expired := Start + 15*day
	m.Tidy(expired)
	delete(m.marks, "ended")
	m.CheckMarks()
	m.Check(index.Span{Limit: 99, Oldest: expired}, 7)
	old, err := m.index.Find(t.Context(), index.Span{Limit: 99, Newest: index.Batch{Position: expired - 5*day}}, 7)
	if err != nil || len(old[0]) > 0 {
		t.Errorf("long after they expired there are %v, %v", old, err)
	}
	m.Add("ended", Start+40*day, at(Start+40*day, 8))
	m.Check(index.Span{Limit: 99}, 8)
}

// testOneWinner has several gateways index the same stretch, as they do with the chain of one that has ended.
func testOneWinner(t *testing.T, open func() index.Index) {
	gateways := []index.Index{open(), open(), open(), open()}
	var after store.Position
	for round := range 5 {
		last, term := Start+store.Position(round)*second, Term(round)
		var wins atomic.Int64
		var all sync.WaitGroup
		for i, x := range gateways {
			all.Go(func() {
				err := x.Add(t.Context(), index.Stretch{Chain: "a", After: after, Last: last, Postings: []index.Posting{at(last-store.Position(i), term)}})
				if err == nil {
					wins.Add(1)
				} else if !errors.Is(err, index.ErrMoved) {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if found, err := gateways[0].Find(t.Context(), index.Span{Limit: 9}, term); err != nil || wins.Load() != 1 || len(found[0]) != 1 {
			t.Fatalf("%d gateways won, and the index has %v, %v", wins.Load(), found, err)
		}
		after = last
	}
}

// testGateways has each gateway add, tidy and search without a pause. A search must see all that the marks promise.
func testGateways(t *testing.T, open func() index.Index) {
	const gateways, stretches = 20, 6
	var all sync.WaitGroup
	for g := range gateways {
		x, s := open(), index.Stretch{Chain: fmt.Sprint(g)}
		all.Go(func() {
			for n := range store.Position(stretches) {
				s.After, s.Last = s.Last, Start+n
				s.Postings = []index.Posting{at(s.Last, 7)}
				if err := errors.Join(x.Add(t.Context(), s), x.Tidy(t.Context(), 0), checkPromise(t, x)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
	if found, err := open().Find(t.Context(), index.Span{Limit: 1000}, 7); err != nil || len(found[0]) != gateways*stretches {
		t.Errorf("found %v, %v", found, err)
	}
}

func checkPromise(t *testing.T, x index.Index) error {
	marks, err := x.Marks(t.Context())
	if err != nil {
		return err
	}
	found, err := x.Find(t.Context(), index.Span{Limit: 1000}, 7)
	if err != nil {
		return err
	}
	for chain, mark := range marks {
		for position := Start; position <= mark; position++ {
			if b := (index.Batch{Position: position, Chain: chain}); !slices.Contains(found[0], b) {
				return fmt.Errorf("%+v is missing, although the mark is %d", b, mark)
			}
		}
	}
	return nil
}
