package indextest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/store"
)

var (
	calls = flag.Int("calls", 100_000, "how many calls the index's benchmark adds before it searches")
	burst = flag.Bool("burst", false, "let those calls come at 15,000 a second, and not spread over the retention")
)

// The benchmark's calls come from four gateways. Each call has three terms of its own,
// such as its id and its order, and each batch has eight that all batches have.
const (
	gateways        = 4
	batchCalls      = 10
	stretchBatches  = 1500
	uniqueTerms     = 3
	frequentTerms   = 8
	stretchCalls    = stretchBatches * batchCalls
	stretchPostings = stretchBatches * (batchCalls*uniqueTerms + frequentTerms)
)

// Benchmark fills an empty index with as many calls as the flag -calls says, and then measures searches.
// size returns how many bytes the index takes.
func Benchmark(b *testing.B, x index.Index, size func() int64) {
	stretches := max(1, (*calls+stretchCalls-1)/stretchCalls)
	total, gap := stretches*stretchCalls, store.Position(Retention.Microseconds())/store.Position(stretches)
	if *burst {
		gap = second
	}
	began := time.Now()
	fill(b, x, stretches, gap)
	perSecond, perPosting := float64(total)/time.Since(began).Seconds(), float64(size())/float64(stretches*stretchPostings)

	rng := rand.New(rand.NewPCG(1, 1))
	orders := func(n int) (terms []index.Term) {
		for range n {
			terms = append(terms, Term(rng.IntN(total*uniqueTerms)))
		}
		return terms
	}
	find := func(b *testing.B, span index.Span, each int, terms ...index.Term) {
		found, err := x.Find(b.Context(), span, terms...)
		if err != nil || len(found[0]) != each || len(found[len(found)-1]) != each {
			b.Fatalf("found %v, %v", found, err)
		}
	}
	b.Run("one order", func(b *testing.B) {
		for b.Loop() {
			find(b, index.Span{Limit: 50}, 1, orders(1)...)
		}
		b.ReportMetric(perSecond, "calls-added/s")
		b.ReportMetric(perPosting, "B/posting")
	})
	b.Run("1000 orders", func(b *testing.B) {
		for b.Loop() {
			find(b, index.Span{Limit: 50}, 1, orders(1000)...)
		}
	})
	b.Run("a page of a frequent term", func(b *testing.B) {
		for b.Loop() {
			newest := index.Batch{Position: Start + store.Position(rng.IntN(stretches))*gap + second/2}
			find(b, index.Span{Limit: 50, Newest: newest}, 50, Term(-1))
		}
	})
}

// fill adds stretches that each span a second, and begin gap apart.
func fill(b *testing.B, x index.Index, stretches int, gap store.Position) {
	var marks [gateways]store.Position
	next := 0
	for i := range stretches {
		s := index.Stretch{Chain: fmt.Sprintf("%016x", i%gateways), After: marks[i%gateways], Postings: make([]index.Posting, 0, stretchPostings)}
		for batch := range store.Position(stretchBatches) {
			s.Last = Start + store.Position(i)*gap + batch*second/stretchBatches
			for range batchCalls * uniqueTerms {
				s.Postings = append(s.Postings, at(s.Last, Term(next)))
				next++
			}
			for term := range frequentTerms {
				s.Postings = append(s.Postings, at(s.Last, Term(-1-term)))
			}
		}
		marks[i%gateways] = s.Last
		err := x.Add(b.Context(), s)
		if err == nil && i%gateways == gateways-1 {
			err = x.Tidy(b.Context(), 0)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
