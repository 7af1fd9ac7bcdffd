package pin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// counted is a store that counts its round trips.
type counted struct {
	store.Store
	trips atomic.Int32
}

func (c *counted) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	c.trips.Add(1)
	return c.Store.Get(ctx, keys...)
}

func (c *counted) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	c.trips.Add(1)
	return c.Store.Commit(ctx, batch)
}

func (c *counted) Range(ctx context.Context, index string, page store.Page) ([]store.Member, error) {
	c.trips.Add(1)
	return c.Store.Range(ctx, index, page)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newPins(t *testing.T) (*Pins, *counted) {
	s := &counted{Store: must(embedded.Open(t.TempDir(), slog.New(slog.DiscardHandler)))}
	t.Cleanup(func() { _ = s.Close() })
	return New(s, must(keyring.Open(t.Context(), s, []secret.Text{secret.New(strings.Repeat("s", 32))}))), s
}

// check returns the changed names, sorted and joined by spaces.
func check(p *Pins, upstream string, definitions ...string) string {
	var values []jsontext.Value
	for _, d := range definitions {
		values = append(values, jsontext.Value(d))
	}
	return strings.Join(slices.Sorted(maps.Keys(must(p.Check(context.Background(), upstream, values)))), " ")
}

func TestWhatCountsAsAChange(t *testing.T) {
	p, _ := newPins(t)
	for _, c := range []struct{ name, before, after, want string }{
		{"order, spacing, escapes", `"title":"a/b","s":{"x":1,"y":2}`, ` "s" : {"y":2, "x":1}, "title":"\u0061\/b"`, ""},
		{"description", `"description":"a"`, `"description":"a\u200b"`, "t"},
		{"annotations", `"annotations":{}`, `"annotations":{"readOnlyHint":true}`, "t"},
		{"large integer", `"s":{"maximum":9007199254740992}`, `"s":{"maximum":9007199254740993}`, "t"},
		{"long decimal", `"s":{"maximum":0.1}`, `"s":{"maximum":0.10000000000000000001}`, "t"},
		{"list order", `"s":[1,2]`, `"s":[2,1]`, "t"},
		{"order of a doubled name", `"title":"a","title":"b"`, `"title":"b","title":"a"`, "t"},
	} {
		before, after := `{"name":"t",`+c.before+`}`, `{"name":"t",`+c.after+`}`
		got := []string{check(p, c.name, before), check(p, c.name, after), check(p, c.name, before, after), check(p, c.name, before)}
		if want := []string{"", c.want, c.want, ""}; !slices.Equal(got, want) {
			t.Errorf("%s: first, changed, listed twice, changed back: got %q, want %q", c.name, got, want)
		}
		if must(p.Get(t.Context(), c.name, "t")).Changed() {
			t.Errorf("%s: a change still waits after the server changed back", c.name)
		}
	}
}

func TestNothingNewCostsOneRoundTrip(t *testing.T) {
	p, s := newPins(t)
	check(p, "u", `{"name":"a"}`, `{"name":"b"}`)
	check(p, "u", `{"name":"a"}`, `{"name":"b","title":"new"}`)
	s.trips.Store(0)
	if got := check(p, "u", `{"name":"a"}`, `{"name":"b","title":"new"}`); got != "b" || s.trips.Load() != 1 {
		t.Errorf("got %q in %d round trips", got, s.trips.Load())
	}
}

func TestOneOfRacingDefinitionsIsPinned(t *testing.T) {
	p, _ := newPins(t)
	var wg sync.WaitGroup
	var passed atomic.Int32
	for i := range 4 {
		wg.Go(func() {
			if check(p, "u", fmt.Sprintf(`{"name":"t","title":"%d"}`, i)) == "" {
				passed.Add(1)
			}
		})
	}
	if wg.Wait(); passed.Load() != 1 {
		t.Errorf("%d definitions passed", passed.Load())
	}
}

func TestWhatIsBeyondTheBoundsCountsAsChanged(t *testing.T) {
	p, _ := newPins(t)
	if got := check(p, "u", `{"name":"big","title":"`+strings.Repeat("x", maxDefinition)+`"}`); got != "big" {
		t.Errorf("a huge definition: got %q", got)
	}
	var all []string
	for i := range maxPins {
		all = append(all, fmt.Sprintf(`{"name":"t%d"}`, i))
	}
	if got := check(p, "u", all...) + check(p, "u", all[0], `{"name":"extra"}`); got != "extra" {
		t.Errorf("one tool too many: got %q", got)
	}
	if _, err := p.Get(t.Context(), "u", "extra"); !errors.Is(err, ErrNotFound) {
		t.Errorf("it was stored: %v", err)
	}
}
