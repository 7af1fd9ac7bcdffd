package console

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/test/rig"
)

var storedCalls = flag.Int64("calls", 50_000, "how many calls BenchmarkPages stores")

func storedCall(i int64) audit.Record {
	id := call.NewID("call")
	entry := &audit.Call{
		CallID: id, Issuer: rig.Issuer, Agent: fmt.Sprint("bot-", i%20), User: "ann", Upstream: "api", Tool: "refund", Effect: call.Write,
		Method: "POST", Path: "/refunds", Decision: "sent", Outcome: call.Done, Attempts: 1, Action: id, ActionKey: "action/" + id, Status: 201,
		Headers: jsontext.Value(`{"content-type":"application/json","user-agent":"python-httpx/0.28.1"}`),
		Args:    fmt.Appendf(nil, `{"order":"ord_%d","amount":4200,"currency":"eur","note":"arrived damaged"}`, i),
		Result:  fmt.Appendf(nil, `{"id":"re_%d","status":"succeeded"}`, i),
	}
	if i%10 == 0 {
		entry.Run = fmt.Sprint("run-", i/200)
	}
	return audit.Record{ID: id, Type: audit.TypeCall, Time: time.Now(), Call: entry}
}

// fill stores calls as a gateway does, a tenth of them in runs of 20, and returns the
// id of one of the oldest.
func fill(b *testing.B, dir string) (oldest string) {
	s, err := embedded.Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	keys, err := keyring.Open(b.Context(), s, []secret.Text{secret.New(rig.Secret)})
	if err != nil {
		b.Fatal(err)
	}
	log, runs := audit.New(s, keys, audit.Options{Retention: 24 * time.Hour}), journal.New(s, keys, 24*time.Hour)
	var (
		running, filling sync.WaitGroup
		next             atomic.Int64
	)
	defer running.Wait()
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	running.Go(func() { log.Run(ctx) })
	for range 1024 {
		filling.Go(func() {
			for i := next.Add(1); i <= *storedCalls; i = next.Add(1) {
				var with []store.Write
				r := storedCall(i)
				if r.Run != "" {
					with = runs.Add(*runs.NewEntry(r.Run, r.ID, "caller"), journal.Head{ID: r.Run, Agent: r.Agent, Last: r.Time})
				}
				if i == 1 {
					oldest = r.ID
				}
				if _, err := log.Append(ctx, r, with...); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	filling.Wait()
	return oldest
}

// BenchmarkPages loads each page from a real gateway, with 100 approvals and 100 unknown
// outcomes waiting. It reports the slowest load as well as the mean.
func BenchmarkPages(b *testing.B) {
	s := openShop(b, rig.Store{})
	s.Stop(os.Interrupt)
	oldest := fill(b, filepath.Join(s.Dir, "data"))
	s.Start()
	var approval string
	for i := range 100 {
		approval = s.askToSend(`{}`, rig.As(fmt.Sprint("asker-", i)))
		s.lose(fmt.Sprint(i))
	}
	v := signIn(b, s.Gateway, rig.OperatorToken)
	for _, p := range [][3]string{
		{"overview", "/?last=24h", "Calls by decision"},
		{"calls", "/calls", "api.lose"},
		{"search-common", "/calls?q=arrived+damaged", "api.refund"},
		{"search-one-order", "/calls?q=ord_17", "order: ord_17"},
		{"search-absent-word", "/calls?q=nowhere", "looked for exactly"},
		{"search-absent-agent", "/calls?q=agent:nobody", "Look further back"},
		{"oldest-call", "/calls/" + oldest, "ord_1&"},
		{"runs", "/runs", "run-"},
		{"run", "/run?id=run-1", "20 steps"},
		{"dry-run", "/rollback?run=run-1", "20 left"},
		{"approvals", "/approvals", "asker-99"},
		{"approval", "/approvals/" + approval, "What the agent asks to send"},
		{"unknown", "/unknown", "api.lose"},
		{"revocations", "/revocations", "Kill switch"},
	} {
		b.Run(p[0], func(b *testing.B) {
			var slowest time.Duration
			for v.t = b; b.Loop(); {
				began := time.Now()
				v.get(p[1]).want(200, p[2])
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(float64(slowest.Microseconds())/1000, "slowest-ms")
		})
	}
}
