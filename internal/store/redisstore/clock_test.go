package redisstore

import (
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

func openOn(t *testing.T, server *redistest.Server) *Store {
	t.Helper()
	s, err := Open(t.Context(), server.URL, Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func wantNear(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if (got - want).Abs() > 2*time.Second {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestClockFollowsNoStepOfTheServer(t *testing.T) {
	t.Parallel()
	const first = -time.Hour
	server := redistest.Start(t)
	server.Skew(first)
	s := openOn(t, server)
	for _, skew := range []time.Duration{5 * time.Hour, -9 * time.Hour, 0, 10 * time.Second} {
		server.Skew(skew)
		// Neither a write nor a new gateway waits until a running gateway has seen the step.
		if _, err := store.Swap(t.Context(), s, store.Write{Key: "k", Blind: true, Token: store.NewToken()}); err != nil {
			t.Fatal(err)
		}
		newcomer := openOn(t, server)
		if err := s.compareClock(t.Context(), s.Now().UnixMicro()); err != nil {
			t.Fatal(err)
		}
		record, _ := store.GetOne(t.Context(), s, "k")
		wantNear(t, "the record's time", time.Until(record.Time), first)
		for _, s := range []*Store{s, newcomer} {
			wantNear(t, "the clock", time.Until(s.Now()), first)
			wantNear(t, "the skew", s.Skew(), skew)
		}
	}
}

func TestClockCountsOnlyTheTimeThatBothWallClocksSawPass(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	// Each gateway starts after the last has stopped.
	for _, at := range []struct{ server, gateway, want time.Duration }{
		{0, 0, 0},
		{0, 3 * time.Hour, 0},
		{0, -time.Hour, 0},
		{6 * time.Hour, -time.Hour, 0},
		{8 * time.Hour, time.Hour, 2 * time.Hour},
	} {
		server.Skew(at.server)
		answer, err := clockScript.Run(t.Context(), server.Client, []string{timeKey}, 0, time.Now().Add(at.gateway).UnixMicro()).Int64Slice()
		if err != nil {
			t.Fatal(err)
		}
		wantNear(t, "the clock", time.Until(time.UnixMicro(answer[0])), at.want)
	}
}
