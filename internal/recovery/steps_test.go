package recovery

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"strings"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
)

// countingStore counts reads, each of which would be a round trip to Redis or two.
type countingStore struct {
	store.Store
	reads atomic.Int64
	// beforeRevoking is the count at the moment when the last revocation was stored.
	beforeRevoking atomic.Int64
}

// inBackground marks the context of the audit log's own work, such as indexing, which no reader waits for.
type inBackground struct{}

func (s *countingStore) count(ctx context.Context) {
	if ctx.Value(inBackground{}) == nil {
		s.reads.Add(1)
	}
}

func (s *countingStore) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	s.count(ctx)
	return s.Store.Get(ctx, keys...)
}

func (s *countingStore) Range(ctx context.Context, index string, page store.Page) ([]store.Member, error) {
	s.count(ctx)
	return s.Store.Range(ctx, index, page)
}

func (s *countingStore) Read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	s.count(ctx)
	return s.Store.Read(ctx, log, span)
}

func (s *countingStore) Entries(ctx context.Context, log string, at ...store.Position) ([]store.Entry, error) {
	s.count(ctx)
	return s.Store.Entries(ctx, log, at...)
}

func (s *countingStore) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	if len(batch.Writes) == 1 && strings.HasPrefix(batch.Writes[0].Key, "revo") {
		s.beforeRevoking.Store(s.reads.Load())
	}
	return s.Store.Commit(ctx, batch)
}

// journalOnly returns as much of Runs as reading needs.
func journalOnly(tb testing.TB, opened store.Store) (*Runs, *countingStore) {
	log := slog.New(slog.DiscardHandler)
	s := &countingStore{Store: opened}
	tb.Cleanup(func() { _ = s.Close() })
	keys, err := keyring.Open(tb.Context(), s, []secret.Text{secret.New("a-secret-for-the-journal-0123456789")})
	if err != nil {
		tb.Fatal(err)
	}
	p := &Runs{
		Audit: audit.New(s, keys, audit.Options{Retention: time.Hour}), Journal: journal.New(s, keys, time.Hour),
		Actions:     idempotency.New(idempotency.Options{Store: s, Keys: keys, Log: log, Lease: time.Minute}),
		Revocations: authz.NewRevocations(s, keys, log), Redactor: redact.New(redact.Options{}), Config: &config.Config{},
		Approvals: approval.New(s, keys, time.Hour, nil, nil, nil), Deliveries: delivery.New(s, keys, nil, time.Hour, log),
	}
	var running sync.WaitGroup
	running.Go(func() { p.Audit.Run(context.WithValue(tb.Context(), inBackground{}, true)) })
	tb.Cleanup(running.Wait)
	return p, s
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

func TestALongRunIsReadInPagesAndRevokedFirst(t *testing.T) {
	t.Parallel()
	const steps, mostReads = 600, 50
	rs, s := journalOnly(t, memory.New())
	for range steps { // one at a time, so that each has an entry of its own in the audit log
		if err := recordWrite(t.Context(), rs, "long"); err != nil {
			t.Fatal(err)
		}
	}
	rollBack := func(scope Scope) func() (int, error) {
		return func() (lines int, err error) {
			s.beforeRevoking.Store(mostReads)
			err = rs.Rollback(t.Context(), Rollback{Scope: scope}, func(Progress) { lines++ })
			if reads := s.beforeRevoking.Load(); reads > 3 {
				t.Errorf("the rollback of %+v revoked after %d reads", scope, reads)
			}
			return lines, err
		}
	}
	for name, read := range map[string]func() (int, error){
		"a journal": func() (int, error) {
			var out bytes.Buffer
			err := rs.WriteJournal(t.Context(), &out, "long", "long")
			return bytes.Count(out.Bytes(), []byte(`"call_id"`)), err
		},
		"a report": func() (int, error) {
			figures, _, err := rs.Report(t.Context(), time.Time{})
			return int(figures[0].Steps.Max), err
		},
		"a rollback by run":   rollBack(Scope{Run: "long"}),
		"a rollback by agent": rollBack(Scope{Agent: "bot", Since: time.Now().Add(-time.Hour)}),
	} {
		s.reads.Store(0)
		if got, err := read(); err != nil || got != steps || s.reads.Load() > mostReads {
			t.Errorf("%s gave %d steps in %d reads, and the error %v", name, got, s.reads.Load(), err)
		}
	}
}

func TestARollbackSaysWhatTheStoreMayHaveLost(t *testing.T) {
	t.Parallel()
	s := memory.New()
	rs, _ := journalOnly(t, s)
	lastState := func(scope Scope) (state UndoState) {
		if err := rs.Rollback(t.Context(), Rollback{Scope: scope, DryRun: true}, func(p Progress) { state = p.State }); err != nil {
			t.Fatal(err)
		}
		return state
	}
	before := time.Now().Add(-time.Minute)
	s.Lose()
	after := time.Now().Add(time.Millisecond)
	time.Sleep(2 * time.Millisecond)
	if err := recordWrite(t.Context(), rs, "r"); err != nil {
		t.Fatal(err)
	}
	for scope, want := range map[Scope]UndoState{
		{Run: "r"}: Unrecorded, {Agent: "bot", Since: before}: Unrecorded, {Agent: "bot", Since: after}: Irreversible,
	} {
		if got := lastState(scope); got != want {
			t.Errorf("the rollback of %+v ends in %s, want %s", scope, got, want)
		}
	}
}

// BenchmarkShowRun reads a run of 20 steps that are spread evenly among the other
// calls, a tenth of which are in runs of their own.
func BenchmarkShowRun(b *testing.B) {
	const steps = 20
	for _, others := range []int64{0, 1_000_000} {
		b.Run(fmt.Sprintf("others=%d", others), func(b *testing.B) {
			s, err := embedded.Open(b.TempDir(), slog.New(slog.DiscardHandler))
			if err != nil {
				b.Fatal(err)
			}
			p, _ := journalOnly(b, s)
			total := others + steps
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
				var out bytes.Buffer
				err := p.WriteJournal(b.Context(), &out, "shown", "shown")
				if got := bytes.Count(out.Bytes(), []byte(`"call_id"`)); err != nil || got != steps {
					b.Fatalf("got %d steps and the error %v", got, err)
				}
			}
		})
	}
}
