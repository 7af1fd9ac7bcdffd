package recovery

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// journalOnly returns as much of Runs as Steps needs, on an embedded store.
func journalOnly(tb testing.TB) *Runs {
	log := slog.New(slog.DiscardHandler)
	s, err := embedded.Open(tb.TempDir(), log)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = s.Close() })
	keys, err := keyring.Open(tb.Context(), s, []secret.Text{secret.New("a-secret-for-the-journal-0123456789")})
	if err != nil {
		tb.Fatal(err)
	}
	p := &Runs{
		Audit: audit.New(s, keys, audit.Options{Retention: time.Hour}), Journal: journal.New(s, keys, time.Hour),
		Actions: idempotency.New(idempotency.Options{Store: s, Keys: keys, Log: log, Lease: time.Minute}),
	}
	var running sync.WaitGroup
	running.Go(func() { p.Audit.Run(tb.Context()) })
	tb.Cleanup(running.Wait)
	return p
}

// recordWrite stores a done write as the pipeline does. Its run may be empty.
func recordWrite(ctx context.Context, p *Runs, runID string) error {
	id := call.NewID("call")
	record := &audit.Call{
		CallID: id, Agent: "bot", Run: runID, Upstream: "api", Effect: call.Write, Method: "POST", Path: "/refunds",
		Decision: pipeline.DecisionSent, Outcome: call.Done, Attempts: 1, Action: id, ActionKey: "action/" + id,
		Args: jsontext.Value(`{"amount":100}`), Result: jsontext.Value(`{"id":"re_1"}`),
	}
	var writes []store.Write
	if runID != "" {
		writes = p.Journal.Add(*p.Journal.NewEntry(runID, id, "caller"), journal.Head{ID: runID, Agent: "bot"})
	}
	_, err := p.Audit.Append(ctx, audit.Record{ID: id, Type: audit.TypeCall, Time: time.Now(), Call: record}, writes...)
	return err
}

// BenchmarkShowRun reads a run of 20 steps that are spread evenly among the other
// calls, a tenth of which are in runs of their own.
func BenchmarkShowRun(b *testing.B) {
	const steps = 20
	for _, others := range []int64{0, 1_000_000} {
		b.Run(fmt.Sprintf("others=%d", others), func(b *testing.B) {
			p, total := journalOnly(b), others+steps
			var next atomic.Int64
			var filling sync.WaitGroup
			for range 1024 {
				filling.Go(func() {
					for i := next.Add(1); i <= total; i = next.Add(1) {
						runID := ""
						if i%(total/steps) == 0 {
							runID = "shown"
						} else if i%10 == 0 {
							runID = fmt.Sprint("other-", i/(10*steps))
						}
						if err := recordWrite(b.Context(), p, runID); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			filling.Wait()
			for b.Loop() {
				if got, err := p.Steps(b.Context(), Scope{Run: "shown"}); err != nil || len(got) != steps {
					b.Fatalf("got %d steps and the error %v", len(got), err)
				}
			}
		})
	}
}
