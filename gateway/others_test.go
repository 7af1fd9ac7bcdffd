package gateway

import (
	"slices"
	"testing"

	"github.com/toolgw/toolgw/internal/audit/history"
	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store/redisstore"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

func TestProxyKnowsTheServersOfTheStoreAndItsHistory(t *testing.T) {
	redis, err := redisstore.Open(t.Context(), redistest.Start(t).URL, redisstore.Options{})
	if err != nil {
		t.Fatal(err)
	}
	db, err := postgres.Open("postgres://toolgw@primary.test:5432,standby.test:5433/toolgw", 0) // it does not connect
	if err != nil {
		t.Fatal(err)
	}
	s := history.NewRecords(history.New(redis, db, history.Options{}), redis)
	defer s.Close()
	got, want := newDialer(&config.Config{}, s).Store(), []string{redis.Nodes()[0], "primary.test:5432", "standby.test:5433"}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
