package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
	"github.com/toolgw/toolgw/internal/store/redisstore"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	errDown = errors.New("the store is down")
)

// world is a store whose clock can be moved and whose commits can be made
// to fail.
type world struct {
	store.Store
	t    testing.TB
	keys *keyring.Keyring

	ahead                 atomic.Int64
	down, loseReply, full atomic.Bool
	commitTime, spare     atomic.Int64
	commits               atomic.Int64
	onRead                func() // set while no Run is under way
}

func newWorld(t testing.TB, s store.Store, err error) *world {
	t.Helper()
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	w := &world{Store: s, t: t}
	w.useSecrets("a")
	return w
}

func memoryWorld(t testing.TB) *world { return newWorld(t, memory.New(), nil) }

func embeddedWorld(t testing.TB) *world {
	s, err := embedded.Open(t.TempDir(), quiet)
	return newWorld(t, s, err)
}

func redisWorld(t testing.TB, server *redistest.Server) *world {
	s, err := redisstore.Open(t.Context(), server.URL, redisstore.Options{})
	return newWorld(t, s, err)
}

// inBubble runs a test on a memory store and a fake clock, so that it waits for nothing.
func inBubble(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, memoryWorld(t)) })
}

// onBothStores is for the tests that should also hold on the real back ends.
func onBothStores(t *testing.T, test func(*testing.T, *world)) {
	t.Run("embedded", func(t *testing.T) { test(t, embeddedWorld(t)) })
	t.Run("redis", func(t *testing.T) { test(t, redisWorld(t, redistest.Start(t))) })
}

func (w *world) useSecrets(letters ...string) {
	var secrets []secret.Text
	for _, letter := range letters {
		secrets = append(secrets, secret.New(strings.Repeat(letter, 32)))
	}
	var err error
	w.keys, err = keyring.Open(w.t.Context(), w.Store, secrets)
	must(w.t, err)
}

func (w *world) TimeOf(t time.Time) time.Time {
	return w.Store.TimeOf(t).Add(time.Duration(w.ahead.Load()))
}

func (w *world) Now() time.Time       { return w.Store.Now().Add(time.Duration(w.ahead.Load())) }
func (w *world) pass(d time.Duration) { w.ahead.Add(int64(d)) }

func (w *world) Commit(ctx context.Context, b store.Batch) ([]store.Result, error) {
	w.commits.Add(1)
	time.Sleep(time.Duration(w.commitTime.Load()))
	if w.down.Load() {
		return nil, errDown
	}
	results, err := w.Store.Commit(ctx, b)
	if w.loseReply.CompareAndSwap(true, false) {
		return nil, errDown
	}
	return results, err
}

func (w *world) Room() error {
	if w.full.Load() {
		return store.ErrFull
	}
	return nil
}

func (w *world) Spare() int64 {
	if spare := w.spare.Load(); spare != 0 {
		return spare
	}
	return store.Plenty
}

func (w *world) Read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	if w.onRead != nil {
		w.onRead()
	}
	return w.Store.Read(ctx, log, span)
}

// replica is a running Log.
type replica struct {
	*Log
	t    testing.TB
	stop func()
}

func (w *world) idle(o Options) *replica  { return &replica{Log: New(w, w.keys, o), t: w.t} }
func (w *world) start(o Options) *replica { return w.idle(o).run() }

func (r *replica) run() *replica {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { r.Run(ctx) })
	r.stop = func() { cancel(); wg.Wait() }
	r.t.Cleanup(r.stop)
	return r
}

// sweep applies an hour's retention, as another replica would.
func (w *world) sweep() {
	w.t.Helper()
	must(w.t, w.idle(Options{Retention: time.Hour}).sweep(w.t.Context()))
}

func (w *world) remove(key string) {
	w.t.Helper()
	_, err := store.Swap(w.t.Context(), w.Store, store.Write{Key: key, Blind: true})
	must(w.t, err)
}

// rewrite replaces the entries of a chain.
func (w *world) rewrite(chain string, change func([]store.Entry) []store.Entry) {
	w.t.Helper()
	ctx := w.t.Context()
	entries, err := w.Store.Read(ctx, logName(chain), store.Span{Limit: 100})
	must(w.t, err)
	must(w.t, w.Trim(ctx, logName(chain), entries[len(entries)-1].Position+1))
	for _, e := range change(entries) {
		_, err := w.Store.Commit(ctx, store.Batch{Appends: []store.Append{{Log: logName(chain), Position: e.Position, Data: e.Data}}})
		must(w.t, err)
	}
}

func callRecord(id string) Record {
	return Record{ID: id, Type: TypeCall, Time: time.Now().UTC(), Call: &Call{
		CallID: id, Agent: "bot", Upstream: "billing", Tool: "refund", Method: "POST", Path: "/refunds", Act: []string{},
		Args: jsontext.Value(`{"id":"é \"{\\","amount":40.5}`), Result: jsontext.Value(`{"ok":true}`),
		Decision: "sent", Outcome: call.Done, Attempts: 1,
	}}
}

func intentRecord(id string) Record {
	r := callRecord(id)
	r.Type, r.Outcome = TypeIntent, call.Pending
	return r
}

func numbered(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(prefix, i)
	}
	return ids
}

func (r *replica) put(records ...Record) {
	r.t.Helper()
	for _, record := range records {
		_, err := r.Append(r.t.Context(), record)
		must(r.t, err)
	}
}

// calls appends each record in a batch of its own.
func (r *replica) calls(ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		r.put(callRecord(id))
	}
}

// enqueue appends without waiting. Before Run, that fills one batch.
func (r *replica) enqueue(ids ...string) *replica {
	r.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	for _, id := range ids {
		if _, err := r.Append(ctx, callRecord(id)); !errors.Is(err, context.Canceled) {
			r.t.Fatalf("Append = %v", err)
		}
	}
	return r
}

func (r *replica) exported() []byte {
	r.t.Helper()
	var out bytes.Buffer
	must(r.t, r.Export(r.t.Context(), &out, Period{}))
	return out.Bytes()
}

func (r *replica) verifyStore() Report {
	r.t.Helper()
	report, err := r.Verify(r.t.Context())
	must(r.t, err)
	return report
}

func (r *replica) verifyFile(file []byte, partial bool) Report {
	r.t.Helper()
	report, err := Verify(bytes.NewReader(file), r.keys.PublicKeys(), partial)
	must(r.t, err)
	return report
}

// intact checks the store and its export.
func (r *replica) intact(records, chains int) {
	r.t.Helper()
	want := Report{Records: records, Chains: chains, Sealed: true}
	equal(r.t, want, r.verifyStore())
	equal(r.t, want, r.verifyFile(r.exported(), false))
}

func (r *replica) awaitHealth() {
	r.t.Helper()
	eventually(r.t, func() bool { return r.Err() == nil && r.queue.unstored() == 0 })
}

func idsOf(t testing.TB, file []byte, want Type) (ids []string) {
	t.Helper()
	for text := range bytes.Lines(file) {
		var r Record
		must(t, json.Unmarshal(text, &r, lenient))
		if r.ID == "" || r.Type == "" {
			t.Errorf("a line lacks id or type: %s", text)
		}
		if r.Type == want {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

func hasFault(t testing.TB, report Report, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(report.Faults, "\n"), want) {
		t.Errorf("no fault says %q: %q", want, report.Faults)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, want, got error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("error = %v, want %v", got, want)
	}
}

func equal[T any](t testing.TB, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func eventually(t testing.TB, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the condition never came to hold")
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

var failingWriter = writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })
