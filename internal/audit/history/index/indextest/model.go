package indextest

import (
	"cmp"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/store"
)

// Model adds stretches to an index, and knows what the index must then answer. It is not safe for concurrent use.
type Model struct {
	t       testing.TB
	index   index.Index
	marks   map[string]store.Position
	batches map[index.Term][]index.Batch
}

// NewModel returns the model of an empty index.
func NewModel(t testing.TB, x index.Index) *Model {
	return &Model{t: t, index: x, marks: map[string]store.Position{}, batches: map[index.Term][]index.Batch{}}
}

// Add adds the stretch from a chain's mark up to last.
func (m *Model) Add(chain string, last store.Position, postings ...index.Posting) {
	m.t.Helper()
	if err := m.index.Add(m.t.Context(), index.Stretch{Chain: chain, After: m.marks[chain], Last: last, Postings: postings}); err != nil {
		m.t.Fatal(err)
	}
	m.marks[chain] = last
	for _, p := range postings {
		m.batches[p.Term] = append(m.batches[p.Term], index.Batch{Position: p.Position, Chain: chain})
	}
}

// Tidy tidies the index.
func (m *Model) Tidy(expired store.Position) {
	m.t.Helper()
	if err := m.index.Tidy(m.t.Context(), expired); err != nil {
		m.t.Fatal(err)
	}
}

// CheckMarks compares the index's marks with the model's.
func (m *Model) CheckMarks() {
	m.t.Helper()
	got, err := m.index.Marks(m.t.Context())
	if diff := gocmp.Diff(m.marks, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
		m.t.Fatalf("marks: %v (-want +got):\n%s", err, diff)
	}
}

// Check compares what the index finds with what was added, and returns it.
func (m *Model) Check(span index.Span, terms ...index.Term) [][]index.Batch {
	m.t.Helper()
	got, err := m.index.Find(m.t.Context(), span, terms...)
	if err != nil || len(got) != len(terms) {
		m.t.Fatalf("%d lists for %d terms: %v", len(got), len(terms), err)
	}
	for i, term := range terms {
		if want := m.find(span, term); !slices.Equal(want, got[i]) {
			m.t.Fatalf("term %d in %+v (-want +got):\n%s", term, span, gocmp.Diff(want, got[i]))
		}
	}
	return got
}

// find shares no code with the indexes, so that it does not share their faults.
func (m *Model) find(span index.Span, term index.Term) (found []index.Batch) {
	order := func(a, b index.Batch) int {
		return cmp.Or(cmp.Compare(a.Position, b.Position), cmp.Compare(a.Chain, b.Chain))
	}
	slices.SortFunc(m.batches[term], order)
	m.batches[term] = slices.Compact(m.batches[term])
	for _, b := range slices.Backward(m.batches[term]) {
		if len(found) < span.Limit && b.Position >= span.Oldest && (span.Newest == index.Batch{} || order(b, span.Newest) <= 0) {
			found = append(found, b)
		}
	}
	return found
}
