package test

import (
	"io"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/test/rig"
)

// BenchmarkLongRun reads a run of 1,000 writes that have undos: from Redis, and from a PostgreSQL that has
// the partitions of a whole retention period.
func BenchmarkLongRun(b *testing.B) {
	b.Run("redis", func(b *testing.B) { benchmarkLongRun(b, rig.Redis(b)) })
	b.Run("postgres", func(b *testing.B) { benchmarkLongRun(b, rig.History(b)) })
}

func benchmarkLongRun(b *testing.B, store rig.Store) {
	const steps, atOnce = 1000, 20
	g := rig.Start(b, rig.Config{Store: store, URL: rig.NewTool(b, echoThing).URL, Upstream: undoableTools})
	for round := range steps / atOnce {
		rig.Together(atOnce, func(i int) rig.Reply {
			return makeThing(g, "task", strconv.Itoa(round*atOnce+i)).WantFresh(http.StatusOK)
		})
	}
	if store.Postgres != nil {
		awaitMovedJournals(b, store)
		addOlderRecords(b, store.Postgres.URL)
	}
	for _, read := range []struct{ name, method, path, body string }{
		{"list", http.MethodGet, "/v1/runs", ""},
		{"show", http.MethodGet, "/v1/journal?run=task", ""},
		{"dry run", http.MethodPost, "/v1/rollback", `{"run":"task","dry_run":true}`},
		{"case file", http.MethodGet, "/v1/journal/snapshot?run=task", ""},
	} {
		b.Run(read.name, func(b *testing.B) {
			for b.Loop() {
				answer, err := g.Admin().Stream(b.Context(), read.method, read.path, []byte(read.body))
				if err == nil {
					_, err = io.Copy(io.Discard, answer)
					_ = answer.Close()
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// addOlderRecords adds the entries and markers of other runs, for each day of the default retention.
func addOlderRecords(b *testing.B, url string) {
	const day, days, perDay = 24 * time.Hour, 30, 2000
	db, err := postgres.Open(url, days*day)
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()
	for age := range time.Duration(3 * days) {
		var records []store.Placed
		written := time.Now().Add(-age * day)
		add := func(prefix string, life time.Duration) {
			id := call.NewID("call")
			records = append(records, store.Placed{
				Key: prefix + id, Record: store.Record{Token: 1, Time: written, Value: make([]byte, 200)}, Expires: written.Add(life),
				Places: []store.Place{{Index: "run/" + id[len(id)-2:], Score: written.UnixMicro()}},
			})
		}
		for i := range perDay {
			if age < days {
				add("step/", days*day)
			}
			if i%20 == 0 {
				add("marker/", 3*days*day)
			}
		}
		if err := db.Records().Add(b.Context(), records); err != nil {
			b.Fatal(err)
		}
	}
}
