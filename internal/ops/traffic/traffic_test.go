package traffic

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
)

func newCounter(tb testing.TB) *Counter {
	log := slog.New(slog.DiscardHandler)
	s := memory.New()
	keys, err := keyring.Open(tb.Context(), s, []secret.Text{secret.New("a-secret-for-the-counts-0123456789")})
	must(tb, err)
	return New(s, keys, &fakeBreakers{}, log)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantSent(tb testing.TB, c *Counter, want int64) {
	tb.Helper()
	sum, err := c.Sum(tb.Context(), 60, Retention/60)
	must(tb, err)
	var got int64
	for _, p := range sum.Periods {
		got += p.Calls[Sent]
	}
	if got != want {
		tb.Fatalf("%d calls were sent, want %d", got, want)
	}
}

// entryAt is one sent call, as the first format stores it.
func entryAt(c *Counter, at time.Time, number uint64) store.Append {
	stored := struct {
		Gateway string  `json:"gateway"`
		Number  uint64  `json:"number"`
		Calls   []int64 `json:"calls"`
	}{"other", number, []int64{1, 0, 0, 0, 0, 0}}
	return store.Append{Log: "traffic", Position: store.PositionAt(at), Data: keyring.SealValue(c.keys, "traffic", stored)}
}

// losingStore fails one commit, before or after applying it.
type losingStore struct {
	store.Store
	applied, lost bool
}

func (s *losingStore) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	if s.lost {
		return s.Store.Commit(ctx, batch)
	}
	s.lost = true
	if s.applied {
		_, _ = s.Store.Commit(ctx, batch)
	}
	return nil, errors.New("no reply")
}

func TestAFailedCommitCountsOnce(t *testing.T) {
	for _, applied := range []bool{false, true} {
		c := newCounter(t)
		c.store = &losingStore{Store: c.store, applied: applied}
		c.Count("sent", 1, call.Done)
		if c.flush(t.Context()) == nil {
			t.Fatal("the commit did not fail")
		}
		c.Count("sent", 1, call.Done)
		wantSent(t, c, 2)
	}
}

func TestTheLogHoldsOnlyOneDayAndNoEmptyEntries(t *testing.T) {
	c, now := newCounter(t), time.Now()
	_, err := c.store.Commit(t.Context(), store.Batch{Appends: []store.Append{
		entryAt(c, now.Add(-25*time.Hour), 1), entryAt(c, now.Add(-23*time.Hour), 2),
	}})
	must(t, errors.Join(err, c.tidy(t.Context()), c.flush(t.Context())))
	wantSent(t, c, 1)
	entries, err := c.store.Read(t.Context(), logName, store.Span{Limit: 10})
	must(t, err)
	if len(entries) != 1 {
		t.Errorf("the log has %d entries, want 1", len(entries))
	}
}

// BenchmarkSum covers a day of a gateway that was never idle. The cold case reads all of it
// from the store, which a gateway does once, in the background, when it starts.
func BenchmarkSum(b *testing.B) {
	c, day := newCounter(b), store.Batch{}
	for at := time.Now().Add(-Retention + time.Hour/2); time.Since(at) > 0; at = at.Add(flushInterval) {
		day.Appends = append(day.Appends, entryAt(c, at, uint64(len(day.Appends)+1)))
	}
	_, err := c.store.Commit(b.Context(), day)
	must(b, err)
	b.Run("cold", func(b *testing.B) {
		for b.Loop() {
			c = New(c.store, c.keys, c.breakers, c.log)
			wantSent(b, c, int64(len(day.Appends)))
		}
	})
	b.Run("warm", func(b *testing.B) {
		for b.Loop() {
			wantSent(b, c, int64(len(day.Appends)))
		}
	})
}
